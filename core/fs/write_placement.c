#include "core/fs/write_placement.h"

#include <errno.h>

/* RWF_NOAPPEND, which needs the headers of Linux 6.9. */
static constexpr int NO_APPEND_FLAG = 0x20;
static constexpr int64_t EARLIER_PART_TIMEOUT = 10 * HFC_SECOND;

/* The bits of a handle's `call_history`. */
enum : uint8_t {
	HAS_QUERIED_FLAGS = 1,
	HAS_USED_FLAGS = 2,
	HIDES_FLAGS = 4,
};

static struct hfc_kernel_size get_kernel_size(struct hfc_inode *inode)
{
	HFC_INODE_LOCKED(inode);
	return inode->kernel_size;
}

static int query_call_flags(struct hfc_handle *handle, const struct hfc_write *write)
{
	if (handle->call_history & HIDES_FLAGS)
		return -EPERM;
	int flags = write->get_call_flags(write->context);
	handle->call_history |= HAS_QUERIED_FLAGS;
	if (flags == -EPERM)
		handle->call_history |= HIDES_FLAGS;
	else if (flags > 0 && flags & (RWF_APPEND | NO_APPEND_FLAG))
		handle->call_history |= HAS_USED_FLAGS;
	return flags;
}

/*
 * For a write without O_APPEND whose flags are unknown. If it is asynchronous, a later part of an
 * append can arrive before the first.
 */
static int check_for_overwritten_append(struct hfc_inode *inode, const struct hfc_write *write,
					int64_t origin_size, bool is_asynchronous)
{
	int64_t offset = (int64_t)write->offset, *estimate = &inode->kernel_size.estimate;
	HFC_INODE_LOCKED(inode);
	bool may_append = offset == *estimate || (is_asynchronous && offset > *estimate);
	if (may_append && *estimate >= 0 && *estimate < origin_size && !write->repeated)
		return -ESTALE;
	/* A concurrent part of the same call must not take this one for another writer's. */
	if (*estimate >= 0)
		*estimate = MAX(*estimate, offset + (int64_t)write->length);
	return 0;
}

static int classify_write(struct hfc_handle *handle, const struct hfc_write *write)
{
	int64_t offset = (int64_t)write->offset;
	bool may_append = offset >= get_kernel_size(handle->inode).lower_bound;
	if (write->is_writeback || (!may_append && !write->has_append_flag))
		return 0;
	if (write->repeated && handle->record->last_request == write->request)
		return 1;

	/*
	 * At the end of the file the flags matter only if another writer appends in the next few
	 * microseconds, so they are queried only for a handle that is new or has used them.
	 */
	struct hfc_origin *origin = handle->inode->fs->origin;
	int64_t origin_size = origin->ops->get_size(origin, handle->origin_handle->file);
	if (offset == origin_size && (handle->call_history & ~HIDES_FLAGS) == HAS_QUERIED_FLAGS)
		return write->has_append_flag;

	int flags = query_call_flags(handle, write);
	if (flags >= 0)
		return flags & RWF_APPEND || (write->has_append_flag && !(flags & NO_APPEND_FLAG));
	if (write->has_append_flag)
		return may_append;
	return check_for_overwritten_append(handle->inode, write, origin_size, flags == -ENODATA);
}

/* The kernel sends the parts of one direct or asynchronous write concurrently. */
static void wait_for_earlier_parts(struct hfc_inode *inode, int64_t offset)
{
	struct hfc_inode_lock *lock = hfc_get_inode_lock(inode);
	int64_t deadline = hfc_now() + EARLIER_PART_TIMEOUT;
	HFC_LOCKED(&lock->mutex);
	while (inode->kernel_size.estimate >= 0 && inode->kernel_size.estimate < offset &&
	       hfc_wait_until(&lock->changed, &lock->mutex, deadline))
		continue;
}

int hfc_resolve_write_placement(struct hfc_handle *handle, const struct hfc_write *write)
{
	int result = classify_write(handle, write);
	if (result > 0)
		wait_for_earlier_parts(handle->inode, (int64_t)write->offset);
	return result;
}

int hfc_check_truncation(struct hfc_handle *handle, int64_t size)
{
	struct hfc_origin *origin = handle->inode->fs->origin;
	if (!atomic_exchange(&handle->has_failed_write, false))
		return 0;
	int64_t known_size = MAX(size, get_kernel_size(handle->inode).lower_bound);
	return origin->ops->get_size(origin, handle->origin_handle->file) > known_size ? -ESTALE
										       : 0;
}

void hfc_extend_kernel_size(struct hfc_inode *inode, int64_t end)
{
	struct hfc_kernel_size *known = &inode->kernel_size;
	HFC_INODE_LOCKED(inode);
	known->lower_bound = MAX(known->lower_bound, end);
	if (known->estimate >= 0)
		known->estimate = MAX(known->estimate, end);
	pthread_cond_broadcast(&hfc_get_inode_lock(inode)->changed);
}
