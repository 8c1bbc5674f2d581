#include "core/fs/write.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "core/admission/write_admission.h"
#include "core/catalog/content_policy.h"
#include "core/fs/compaction_inputs.h"
#include "core/fs/file_key.h"
#include "core/fs/locks.h"
#include "core/fs/revalidation.h"
#include "core/fs/timestamps.h"
#include "core/fs/verification.h"
#include "core/fs/write_placement.h"

/*
 * An append that the origin stored beyond the kernel's end of file, because another writer had
 * extended the file. Until they are dropped, the kernel's pages hold the appended bytes where the
 * origin has that writer's, so writeback of a mapped page must skip them.
 */
struct misplaced_append {
	const struct hfc_inode *inode;
	const struct hfc_write *write;
	size_t length;
};

static pthread_mutex_t misplaced_appends_lock = PTHREAD_MUTEX_INITIALIZER;
static GQueue misplaced_appends = G_QUEUE_INIT;

static void retire_registered_content(struct hfc_inode *inode)
{
	g_autofree char *path = hfc_get_last_inode_path(inode);
	struct hfc_file_identity identity;
	{
		HFC_INODE_LOCKED(inode);
		identity = hfc_get_inode_file_identity(inode, path);
	}
	hfc_retire_file(inode->fs->catalog, identity.file_key);
}

uint64_t hfc_invalidate_inode_data(struct hfc_inode *inode)
{
	g_autoptr(hfc_content) content = NULL;
	uint64_t count;
	bool is_first;
	{
		HFC_INODE_LOCKED(inode);
		is_first = !inode->is_modified;
		inode->is_modified = true;
		inode->data_generation++;
		inode->valid_until = 0;
		inode->changed_at = hfc_now();
		count = ++inode->write_sequence;
		if (inode->open)
			inode->open->is_writing = inode->open->writer_count;
		content = hfc_swap_inode_content(inode, NULL, false);
	}
	if (content)
		hfc_retire_content(content);
	if (is_first)
		retire_registered_content(inode);
	return count;
}

/* How many bytes of `write` an interrupted append, which ended at `end`, has stored. */
static size_t count_appended_bytes(const struct hfc_origin_handle *written,
				   const struct hfc_write *write, uint64_t end)
{
	g_autoptr(hfc_origin_handle) origin_handle = nullptr;
	if (hfc_reopen_origin_file(written, O_RDONLY, &origin_handle))
		return write->length;
	size_t length = MIN(end, write->length);
	g_autofree char *tail = g_malloc(length);
	if (hfc_read_origin_file(origin_handle, tail, (struct hfc_range){end - length, end}) !=
	    (ssize_t)length)
		return write->length;
	for (size_t count = length; count; count--)
		if (!memcmp(tail + length - count, write->bytes, count))
			return count;
	return write->length;
}

/*
 * Where the bytes end that a previous worker appended for `write`, or 0 if it appended none. The
 * file's size does not tell, since other writers extend it too. The descriptor's position does: it
 * outlives the worker, and the kernel advances it together with the write.
 */
static uint64_t find_interrupted_append(const struct hfc_handle *handle,
					const struct hfc_write *write)
{
	int fd = handle->origin_handle->file->fd;
	if (!write->repeated)
		return 0;
	if (handle->record->last_request == write->request) {
		off_t position = lseek(fd, 0, SEEK_CUR);
		return MAX(position, 0);
	}

	/* A worker that records no requests leaves only the size to go by. */
	struct stat status;
	if (handle->record->last_request || fstat(fd, &status) ||
	    (uint64_t)status.st_size <= write->offset)
		return 0;
	return MIN((uint64_t)status.st_size, write->offset + write->length);
}

/* Returns the byte count, and sets `offset` to where the bytes start in the origin's file. */
static ssize_t append_to_origin(struct hfc_handle *handle, const struct hfc_caller *caller,
				const struct hfc_write *write, uint64_t *offset)
{
	struct hfc_origin *origin = handle->inode->fs->origin;
	struct hfc_origin_file *file = handle->origin_handle->file;
	uint64_t end = find_interrupted_append(handle, write);
	if (!end) {
		lseek(file->fd, 0, SEEK_SET);
		handle->record->last_request = write->request;
		return origin->ops->append(origin, caller, file, write->bytes, write->length,
					   offset);
	}

	size_t done = count_appended_bytes(handle->origin_handle, write, end);
	*offset = end - MIN(done, end);
	ssize_t count = done < write->length
				? origin->ops->append(origin, caller, file, write->bytes + done,
						      write->length - done, &end)
				: 0;
	return (ssize_t)done + MAX(count, 0);
}

/* Finds the first part of `range` in which page writeback carries a misplaced append's bytes. */
static struct hfc_range find_misplaced_range(const struct hfc_inode *inode,
					     const struct hfc_write *write, struct hfc_range range)
{
	struct hfc_range first = {range.end, range.end};
	HFC_LOCKED(&misplaced_appends_lock);
	for (const GList *link = misplaced_appends.head; link; link = link->next) {
		const struct misplaced_append *append = link->data;
		uint64_t offset = append->write->offset;
		struct hfc_range overlap = {MAX(range.start, offset),
					    MIN(range.end, offset + append->length)};
		if (append->inode == inode && overlap.start < MIN(overlap.end, first.start) &&
		    !memcmp(write->bytes + (overlap.start - write->offset),
			    append->write->bytes + (overlap.start - offset),
			    hfc_range_length(overlap)))
			first = overlap;
	}
	return first;
}

static ssize_t write_to_origin(struct hfc_handle *handle, const struct hfc_caller *caller,
			       const struct hfc_write *write)
{
	struct hfc_origin *origin = handle->inode->fs->origin;
	struct hfc_range rest = {write->offset, write->offset + write->length};
	while (rest.start < rest.end) {
		struct hfc_range skipped =
			write->is_writeback ? find_misplaced_range(handle->inode, write, rest)
					    : (struct hfc_range){rest.end, rest.end};
		size_t done = rest.start - write->offset, length = skipped.start - rest.start;
		ssize_t count = origin->ops->write(origin, caller, handle->origin_handle->file,
						   write->bytes + done, length, rest.start);
		if (count != (ssize_t)length)
			return count < 0 ? count : (ssize_t)done + count;
		rest.start = skipped.end;
	}
	return (ssize_t)write->length;
}

/* The pages cannot be dropped before the reply, since the kernel may hold one of them locked. */
static void acknowledge_misplaced_append(struct hfc_inode *written_node,
					 const struct hfc_write *write, size_t count)
{
	g_autoptr(hfc_inode) inode = hfc_ref_inode(written_node);
	struct misplaced_append append = {inode, write, count};
	GList link = {.data = &append};
	{
		HFC_LOCKED(&misplaced_appends_lock);
		g_queue_push_tail_link(&misplaced_appends, &link);
	}
	write->acknowledge(write->context, count);
	inode->fs->drop_pages(inode->id);

	HFC_LOCKED(&misplaced_appends_lock);
	g_queue_unlink(&misplaced_appends, &link);
}

/* A fingerprint with samples needs reads, which the writer's descriptor may not allow. */
static int read_sampled_fingerprint(const struct hfc_origin_handle *written_file,
				    struct hfc_file_identity *identity)
{
	g_autoptr(hfc_origin_handle) origin_handle = nullptr;
	struct hfc_trailer trailer;
	struct hfc_fingerprint fingerprint = {.includes_samples = true};
	int err = hfc_reopen_origin_file(written_file, O_RDONLY, &origin_handle);
	if (!err)
		err = hfc_read_fingerprint(origin_handle, identity->version.size, &fingerprint,
					   &trailer);
	identity->fingerprint = fingerprint.value;
	return err;
}

/*
 * Makes a completely written HFile the inode's content, unless it has changed since `end`.
 * Returns for how long another change might still leave the file's times unchanged.
 */
static int64_t commit_written_file(struct hfc_handle *handle,
				   const struct hfc_write_admission *admission,
				   struct hfc_write_position end)
{
	struct hfc_inode *inode = handle->inode;
	struct hfc_fs *fs = inode->fs;
	uint64_t tail_hash;
	struct hfc_content *content = hfc_get_written_content(admission, &tail_hash);
	struct hfc_attributes attributes;
	HFC_INODE_OPERATIONS_LOCKED(inode);
	g_autofree char *path = hfc_get_inode_path(inode, nullptr);
	int64_t queried_at = hfc_now();
	if (!path || fs->origin->ops->fstat(fs->origin, handle->origin_handle->file, &attributes) ||
	    (uint64_t)attributes.stat.st_size != content->size)
		return 0;
	struct hfc_file_identity identity = hfc_make_file_identity(fs, path, &attributes);
	if (end.mtime && end.mtime != identity.version.mtime)
		return 0;
	identity.fingerprint = tail_hash;
	if (!hfc_has_reliable_timestamps(fs, &attributes.stat) &&
	    read_sampled_fingerprint(handle->origin_handle, &identity))
		return 0;
	content->device = attributes.stat.st_dev;
	hfc_commit_content(content, &identity, path);
	hfc_update_content_policy(content);

	g_autoptr(hfc_content) old_content = nullptr;
	{
		HFC_INODE_LOCKED(inode);
		if (inode->write_sequence == end.sequence) {
			inode->is_modified = inode->record->has_racy_times = false;
			inode->record->has_stale_pages = true;
			inode->data_generation++;
			hfc_store_attributes(inode, &attributes.stat, queried_at);
			old_content = hfc_swap_inode_content(inode, hfc_ref_content(content), true);
			return hfc_get_racy_time_remaining(fs, &attributes.stat);
		}
	}
	hfc_retire_content(content);
	return 0;
}

/* A write admission is detached from its inode while in use, so that no lock is held. */
static struct hfc_write_admission *swap_write_admission(struct hfc_inode *inode,
							struct hfc_write_admission *admission,
							struct hfc_write_position *position)
{
	HFC_INODE_LOCKED(inode);
	struct hfc_write_admission *old_admission = inode->open->write_admission;
	struct hfc_write_position old_position = inode->open->admitted_position;
	inode->open->write_admission = admission;
	inode->open->admitted_position = *position;
	*position = old_position;
	return old_admission;
}

static bool has_write_admission(struct hfc_inode *inode)
{
	HFC_INODE_LOCKED(inode);
	return inode->open->write_admission;
}

/* Returns 0 on a remote filesystem, where a query costs a round trip, and NFS flushes the file. */
static int64_t query_origin_mtime(const struct hfc_handle *handle)
{
	struct hfc_origin *origin = handle->inode->fs->origin;
	struct hfc_attributes attributes;
	if (hfc_get_open_file_device(handle->inode) ||
	    origin->ops->fstat(origin, handle->origin_handle->file, &attributes))
		return 0;
	return hfc_get_file_version(&attributes.stat).mtime;
}

/*
 * Cache-on-write of the `bytes` between `start` and `end`. It ends if the write does not continue
 * the previous one, or if the file was changed otherwise, through the mount or behind it.
 */
static void admit_written_range(struct hfc_handle *handle, const uint8_t *bytes,
				struct hfc_write_position start, struct hfc_write_position end)
{
	struct hfc_inode *inode = handle->inode;
	struct hfc_write_position previous = {};
	struct hfc_write_admission *admission = swap_write_admission(inode, nullptr, &previous);
	if (admission || !start.offset)
		end.mtime = query_origin_mtime(handle);
	if (!start.offset) {
		g_autofree char *path = hfc_get_last_inode_path(inode);
		hfc_free_write_admission(admission);
		/* An mtime that is unknown or in whole seconds would hide another writer. */
		struct hfc_admission_settings settings = inode->fs->settings.admission;
		settings.is_adaptive &= end.mtime % HFC_SECOND != 0;
		admission = hfc_begin_write_admission(inode->fs->catalog, &settings, path);
		if (end.offset >= HFC_MAGIC_SIZE && hfc_block_type_of(bytes) >= 0)
			hfc_add_open_compaction_inputs(handle, path, admission);
		previous = (struct hfc_write_position){start.sequence - 1, 0, start.mtime};
	}

	if (admission && start.offset == previous.offset && start.mtime == previous.mtime &&
	    start.sequence == previous.sequence + 1 && end.sequence == start.sequence + 1) {
		enum hfc_write_status status = hfc_admit_written_bytes(
			admission, start.offset, bytes, end.offset - start.offset);
		if (status == HFC_WRITE_COMPLETE)
			hfc_sleep(commit_written_file(handle, admission, end));
		else if (status == HFC_WRITE_IN_PROGRESS)
			admission = swap_write_admission(inode, admission, &end);
	}
	hfc_free_write_admission(admission);
}

static struct hfc_handle *writer(struct hfc_fs *fs, uint64_t id)
{
	struct hfc_handle *handle = hfc_get_handle(fs, id);
	hfc_will_block();
	return handle && hfc_flags_allow_writes(handle->record->flags) ? handle : NULL;
}

int hfc_fs_write(struct hfc_fs *fs, uint64_t handle_id, const struct hfc_write *write)
{
	struct hfc_handle *handle = writer(fs, handle_id);
	if (!handle)
		return -EBADF;
	struct hfc_caller caller = {.uid = handle->record->uid, .gid = handle->record->gid};
	uint64_t offset = write->offset;
	int appends = hfc_resolve_write_placement(handle, write);
	if (appends < 0) {
		/* So that the writer's next fstat() gives the kernel the new size. */
		hfc_invalidate_attributes(handle->inode);
		handle->has_failed_write = true;
		return appends;
	}

	uint64_t sequence_before = hfc_invalidate_inode_data(handle->inode);
	int64_t mtime_before = has_write_admission(handle->inode) ? query_origin_mtime(handle) : 0;
	ssize_t count = appends ? append_to_origin(handle, &caller, write, &offset)
				: write_to_origin(handle, &caller, write);
	uint64_t sequence_after = hfc_invalidate_inode_data(handle->inode);
	if (count < 0) {
		handle->has_failed_write = true;
		return (int)count;
	}

	if (!write->is_writeback)
		hfc_extend_kernel_size(handle->inode, (int64_t)write->offset + count);
	hfc_count(HFC_COUNT_WRITES, 1);
	hfc_count(HFC_COUNT_WRITE_BYTES, count);
	admit_written_range(handle, (const uint8_t *)write->bytes,
			    (struct hfc_write_position){sequence_before, offset, mtime_before},
			    (struct hfc_write_position){sequence_after, offset + count, 0});

	if ((offset != write->offset || (appends && write->repeated)) &&
	    !handle->record->bypasses_pages)
		acknowledge_misplaced_append(handle->inode, write, count);
	else
		write->acknowledge(write->context, count);
	return 0;
}

int hfc_fs_allocate(struct hfc_fs *fs, uint64_t handle_id, int mode, off_t offset, off_t length)
{
	struct hfc_handle *handle = writer(fs, handle_id);
	if (!handle)
		return -EBADF;
	struct hfc_caller caller = {.uid = handle->record->uid, .gid = handle->record->gid};
	hfc_invalidate_inode_data(handle->inode);
	int err = fs->origin->ops->allocate(fs->origin, &caller, handle->origin_handle->file, mode,
					    offset, length);
	hfc_invalidate_inode_data(handle->inode);
	if (!err && !(mode & FALLOC_FL_KEEP_SIZE))
		hfc_extend_kernel_size(handle->inode, offset + length);
	return err;
}

int hfc_fs_sync(struct hfc_fs *fs, uint64_t handle_id, bool data_only)
{
	struct hfc_handle *handle = hfc_get_handle(fs, handle_id);
	if (!handle)
		return -EBADF;
	int fd = handle->origin_handle->file->fd;
	hfc_will_block();
	return fd >= 0 && (data_only ? fdatasync(fd) : fsync(fd)) ? -errno : 0;
}

int hfc_fs_flush(struct hfc_fs *fs, uint64_t handle_id, uint64_t owner)
{
	struct hfc_handle *handle = hfc_get_handle(fs, handle_id);
	if (!handle)
		return -EBADF;
	hfc_release_range_locks(handle->inode, owner);
	if (!hfc_flags_allow_writes(handle->record->flags))
		return 0;
	{
		/* The handle is closed a while after close() returns; a reader may come sooner. */
		HFC_INODE_LOCKED(handle->inode);
		handle->inode->open->is_writing = false;
	}
	if (!fs->origin->remote)
		return 0;

	/* Such an origin reports at each close what it has failed to write. */
	hfc_will_block();
	int copy = fcntl(handle->origin_handle->file->fd, F_DUPFD_CLOEXEC, 0);
	return copy < 0 || close(copy) ? -errno : 0;
}
