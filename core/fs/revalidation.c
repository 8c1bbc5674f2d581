#include "core/fs/revalidation.h"

#include "core/fs/device_table.h"
#include "core/fs/file_key.h"
#include "core/fs/file_reconnection.h"
#include "core/fs/handles.h"
#include "core/fs/page_cache.h"
#include "core/fs/path_lock.h"
#include "core/fs/timestamps.h"
#include "core/fs/write_placement.h"

/* How long a reader waits for a remote origin, and how long it then uses the old attributes. */
static constexpr int64_t REFRESH_TIMEOUT = 100 * HFC_MILLISECOND;

int64_t hfc_get_racy_time_remaining(const struct hfc_fs *fs, const struct stat *status)
{
	struct hfc_file_version version = hfc_get_file_version(status);
	int64_t now = hfc_clock(CLOCK_REALTIME);
	int64_t granularity = HFC_CLOCK_TICK + (hfc_has_coarse_times(fs, version) ? HFC_SECOND : 0);
	/* A time far in the future comes from another clock, so waiting would prove nothing. */
	if (fs->origin->immutable || version.ctime <= now - granularity ||
	    version.ctime > now + granularity)
		return 0;
	return version.ctime + granularity - now;
}

void hfc_store_attributes(struct hfc_inode *inode, const struct stat *status, int64_t queried_at)
{
	inode->record->stat = *status;
	inode->queried_at = queried_at;
	inode->valid_until =
		queried_at < inode->changed_at ? 0 : queried_at + inode->fs->settings.attr_timeout;
	hfc_publish_file_entry(inode);
}

/*
 * If so, and no content identifies the file's bytes, its pages expire with its attributes. A file
 * is not checked for other writers while the mount writes it. Needs the inode's lock.
 */
static bool may_hide_changes(const struct hfc_inode *inode, const struct stat *status)
{
	const struct hfc_fs *fs = inode->fs;
	return inode->is_modified || !hfc_has_reliable_timestamps(fs, status) ||
	       (!fs->origin->immutable && hfc_get_remote_device(fs, status->st_dev));
}

void hfc_update_attributes(struct hfc_inode *inode, const struct hfc_attributes *attributes,
			   int64_t queried_at)
{
	struct hfc_fs *fs = inode->fs;
	struct hfc_inode_record *record = inode->record;
	const struct stat *status = &attributes->stat;
	bool is_regular = S_ISREG(record->identity.type), is_changed;
	g_autoptr(hfc_content) old_content = nullptr;
	{
		HFC_INODE_LOCKED(inode);
		bool awaits_metadata_change =
			inode->metadata_change_count && is_regular && !inode->is_modified;
		if (queried_at < inode->queried_at || awaits_metadata_change)
			return;
		is_changed = !hfc_are_versions_equal(hfc_get_file_version(&record->stat),
						     hfc_get_file_version(status));
		/* On a new mount of its filesystem, the file is identified again. */
		bool is_remounted = record->stat.st_dev != status->st_dev;
		if (is_regular && (is_changed || is_remounted || record->has_racy_times)) {
			record->has_stale_pages = true;
			record->is_orphaned |= is_changed && !fs->origin->stable_ids &&
					       !inode->is_modified && inode->open;
			record->has_racy_times = hfc_get_racy_time_remaining(fs, status) > 0;
			inode->data_generation++;
			old_content = hfc_swap_inode_content(inode, nullptr, false);
		}
		if (is_regular && !inode->content && may_hide_changes(inode, status))
			record->has_stale_pages = true;
		hfc_store_attributes(inode, status, queried_at);
	}
	/* If bytes never change in place, the next identification tells whether they are the same.
	 */
	if (old_content && is_changed && !fs->origin->immutable)
		hfc_retire_content(old_content);
}

static int stat_by_path(struct hfc_inode *inode, struct hfc_attributes *attributes)
{
	struct hfc_origin *origin = inode->fs->origin;
	HFC_PATH_LOCKED(path, inode->fs, inode, nullptr);
	int err = path ? origin->ops->stat(origin, path, attributes) : -ENOENT;
	return !err && !hfc_inode_matches(inode, attributes) ? -ESTALE : hfc_map_path_error(err);
}

int hfc_refresh_inode(struct hfc_inode *inode)
{
	struct hfc_origin *origin = inode->fs->origin;
	g_autoptr(hfc_origin_handle) origin_handle = hfc_get_origin_handle(inode);
	if (origin_handle && hfc_get_open_file_device(inode))
		hfc_will_block();

	struct hfc_attributes attributes;
	int64_t queried_at = hfc_now();
	int err = origin_handle ? origin->ops->fstat(origin, origin_handle->file, &attributes)
				: stat_by_path(inode, &attributes);
	if (!err)
		hfc_update_attributes(inode, &attributes, queried_at);
	return err;
}

/* Needs the inode's lock. */
static void extend_stale_attributes(struct hfc_inode *inode)
{
	hfc_count(HFC_COUNT_STALE_ATTRIBUTES, 1);
	if (inode->valid_until)
		inode->valid_until =
			hfc_now() + MIN(REFRESH_TIMEOUT, inode->fs->settings.attr_timeout);
	hfc_publish_file_entry(inode);
}

static void run_refresh_task(void *argument)
{
	g_autoptr(hfc_inode) inode = argument;
	int err = hfc_refresh_inode(inode);
	if (hfc_reconnect_open_file(inode, err))
		err = hfc_refresh_inode(inode);

	HFC_INODE_LOCKED(inode);
	inode->open->remote_device->is_late = false;
	inode->open->refresh_started_at = 0;
	if (err)
		extend_stale_attributes(inode);
	pthread_cond_broadcast(&hfc_get_inode_lock(inode)->changed);
}

static void refresh_with_timeout(struct hfc_inode *inode)
{
	struct hfc_inode_lock *lock = hfc_get_inode_lock(inode);
	hfc_will_block();
	g_autoptr(hfc_inode) task_reference = hfc_ref_inode(inode);
	HFC_LOCKED(&lock->mutex);
	struct hfc_remote_device *device = inode->open ? inode->open->remote_device : nullptr;
	if (!device)
		return;
	if (!inode->open->refresh_started_at) {
		inode->open->refresh_started_at = hfc_now();
		hfc_pool_submit(device->metadata_pool, run_refresh_task,
				g_steal_pointer(&task_reference));
	}

	int64_t started_at = inode->open->refresh_started_at;
	bool may_wait = !device->is_late;
	while (inode->open && inode->open->refresh_started_at == started_at) {
		if (!may_wait) {
			device->is_late = true;
			extend_stale_attributes(inode);
			return;
		}
		may_wait =
			hfc_wait_until(&lock->changed, &lock->mutex, started_at + REFRESH_TIMEOUT);
	}
}

bool hfc_is_inode_deleted(struct hfc_inode *inode)
{
	HFC_INODE_LOCKED(inode);
	return inode->record->is_orphaned && !inode->record->stat.st_nlink;
}

int hfc_revalidate_inode(struct hfc_inode *inode)
{
	bool is_open, may_use_stale_attributes;
	{
		HFC_INODE_LOCKED(inode);
		if (hfc_now() < inode->valid_until)
			return 0;
		is_open = hfc_is_inode_open(inode);
		may_use_stale_attributes =
			is_open && inode->open->remote_device && inode->valid_until;
	}
	if (may_use_stale_attributes) {
		refresh_with_timeout(inode);
		return 0;
	}
	int err = hfc_refresh_inode(inode);
	return is_open || hfc_is_inode_deleted(inode) ? 0 : err;
}

void hfc_poll_open_inode(struct hfc_inode *inode)
{
	bool is_remote, is_expired;
	{
		HFC_INODE_LOCKED(inode);
		if (!hfc_is_inode_open(inode))
			return;
		is_remote = inode->open->remote_device;
		is_expired = hfc_now() >= inode->valid_until;
	}
	if (!is_remote)
		hfc_refresh_inode(inode);
	else if (is_expired)
		refresh_with_timeout(inode);
}

/* Returns whether the reply has a new size or mtime, on which the kernel drops its pages. */
static bool fill_entry(struct hfc_inode *inode, struct hfc_node_entry *entry)
{
	HFC_INODE_LOCKED(inode);
	*entry = (struct hfc_node_entry){
		.node = inode->id,
		.generation = inode->record->generation,
		.stat = inode->record->stat,
		.lifetime = MAX(inode->valid_until - hfc_now() - HFC_CLOCK_TICK, 0),
	};
	/* The origin may report a new number each time, which programs take for a replacement. */
	entry->stat.st_ino = hfc_get_inode_number(inode);

	int64_t mtime = hfc_get_file_version(&entry->stat).mtime;
	bool is_changed =
		entry->stat.st_size != inode->reported_size || mtime != inode->reported_mtime;
	inode->reported_size = entry->stat.st_size;
	inode->reported_mtime = mtime;
	hfc_report_kernel_size(inode, entry->stat.st_size);
	return is_changed;
}

void hfc_fill_node_entry(struct hfc_inode *inode, struct hfc_node_entry *entry)
{
	fill_entry(inode, entry);
}

void hfc_report_inode(struct hfc_inode *inode, struct hfc_node_entry *entry)
{
	/* Dropping pages makes the kernel ignore this reply, which must not lose a new size. */
	if (!fill_entry(inode, entry))
		hfc_drop_stale_pages(inode);
}

void hfc_invalidate_attributes(struct hfc_inode *inode)
{
	HFC_INODE_LOCKED(inode);
	inode->valid_until = 0;
	inode->changed_at = hfc_now();
	hfc_publish_file_entry(inode);
}

void hfc_mark_inode_orphaned(struct hfc_inode *inode)
{
	hfc_invalidate_attributes(inode);
	HFC_INODE_LOCKED(inode);
	inode->record->is_orphaned = true;
}

void hfc_mark_inode_deleted(struct hfc_inode *inode)
{
	hfc_mark_inode_orphaned(inode);
	HFC_INODE_LOCKED(inode);
	inode->record->stat.st_nlink = 0;
}
