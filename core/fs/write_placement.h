/*
 * Decides whether a write is an append. FUSE omits RWF_APPEND and RWF_NOAPPEND from a request, and
 * gives every append the kernel's size of the file as its offset. That size is out of date if
 * another writer has extended the file at the origin.
 */
#pragma once

#include "core/fs/handles.h"

/*
 * Returns 1 for an append, once the earlier parts of the same call have been written; 0 for a write
 * at its offset; or -ESTALE if that is unknown, and it might overwrite another writer's append.
 */
[[nodiscard]] int hfc_resolve_write_placement(struct hfc_handle *handle,
					      const struct hfc_write *write);

/*
 * After a direct write has failed, the kernel truncates the file to its own size, by a request that
 * looks like ftruncate(). Returns -ESTALE if that would remove another writer's bytes.
 */
[[nodiscard]] int hfc_check_truncation(struct hfc_handle *handle, int64_t size);

/* Call before a reply on which the kernel extends the file to `end`. */
void hfc_extend_kernel_size(struct hfc_inode *inode, int64_t end);

/* Call before a reply from which the kernel may take `size`. Needs the inode's lock. */
static inline void hfc_report_kernel_size(struct hfc_inode *inode, int64_t size)
{
	struct hfc_kernel_size *known = &inode->kernel_size;
	known->lower_bound = MIN(known->lower_bound, size);
	/* A size from before a write through the mount does not undo that write's extension. */
	known->estimate = inode->valid_until ? size : MAX(known->estimate, size);
}
