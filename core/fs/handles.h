/* The kernel's file handles, and the list of active inodes: those with a struct hfc_open_file. */
#pragma once

#include "core/fetch/read_ahead.h"
#include "core/fs/inode.h"

struct hfc_handle {
	GList link; /* among the handles of its inode */
	struct hfc_inode *inode;
	struct hfc_handle_record *record;
	uint64_t id;
	struct hfc_origin_handle *origin_handle;
	struct hfc_read_stream stream;
	/* See compaction_inputs.h. A new worker starts with both at 0. */
	_Atomic pid_t thread_id;
	_Atomic uint64_t compaction_output_id;
	_Atomic uint8_t call_history;  /* private to write_placement.c */
	_Atomic bool has_failed_write; /* since the last truncation */
};

static inline bool hfc_flags_allow_writes(int flags)
{
	return (flags & O_ACCMODE) != O_RDONLY;
}

static inline bool hfc_flags_allow_reads(int flags)
{
	return (flags & O_ACCMODE) == O_RDONLY || (flags & O_ACCMODE) == O_RDWR;
}

/* Sets fs->handles, with the handles of the shared table. */
void hfc_open_handle_table(struct hfc_fs *fs);
uint32_t hfc_count_handles(struct hfc_fs *fs);

/* The kernel releases a handle only after its other calls have ended, so this takes no reference.
 */
struct hfc_handle *hfc_get_handle(struct hfc_fs *fs, uint64_t id);

/* The id of the handle that `request` opened, or 0. Scans all handles. */
uint64_t hfc_find_handle_by_request(struct hfc_fs *fs, uint64_t request);

/* Copies `prototype`, and takes its own references. Returns nullptr at HFC_MAX_HANDLES. */
[[nodiscard]] struct hfc_handle *hfc_create_handle(struct hfc_inode *inode,
						   struct hfc_origin_handle *origin_handle,
						   const struct hfc_handle_record *prototype);
void hfc_free_handle(struct hfc_handle *handle);

/* A request through the handle proves that its open has completed. Needs the inode's lock. */
static inline void hfc_confirm_handle_open(const struct hfc_handle *handle)
{
	if (handle->inode->open->page_dropping_handle == handle)
		handle->inode->open->page_dropping_handle = nullptr;
}

/* A reference to the origin handle of any of the inode's handles, or nullptr if it has none. */
struct hfc_origin_handle *hfc_get_origin_handle(struct hfc_inode *inode);

/* Returns nullptr unless the inode is active and on a remote filesystem. */
struct hfc_remote_device *hfc_get_open_file_device(struct hfc_inode *inode);

/* The array owns a reference to each inode. */
[[nodiscard]] GPtrArray *hfc_list_active_inodes(struct hfc_fs *fs);

/* If the inode has no handles, closes its origin file. It stays active. */
void hfc_close_idle_inode(struct hfc_inode *inode);

/* The same, but also deactivates it, and does not wait for a remote filesystem. */
void hfc_deactivate_idle_inode(struct hfc_inode *inode);
