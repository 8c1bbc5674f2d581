#include "core/fs/scrubber.h"

#include "core/base/counters.h"
#include "core/fs/device_table.h"
#include "core/fs/file_key.h"
#include "core/fs/page_cache.h"
#include "core/fs/verification.h"

/*
 * An object store charges for each request, and rclone reads ahead by up to 16 MiB after each. So
 * reads are large, and a shorter one counts as this much.
 */
static constexpr uint64_t BATCH_SIZE = 4 << 20;

/* The interval doubles while a file stays closed, so that an idle mount reads almost nothing. */
static bool is_scrub_due(struct hfc_fs *fs, struct hfc_content *content)
{
	int64_t now = hfc_now(), used_at = content->open_count ? now : content->last_closed_at;
	if (!used_at || now - content->scrubbed_at < content->scrubbed_at - used_at)
		return false;
	return hfc_get_remote_device(fs, content->device) ||
	       hfc_get_filesystem_class(fs, content->device) == HFC_FILESYSTEM_MAY_COPY_MTIME ||
	       hfc_has_coarse_times(fs, hfc_get_content_identity(content).version);
}

/*
 * Opens by path, since an open descriptor would not show a replacement. Returns nullptr if the
 * metadata has changed, which revalidation detects.
 */
static struct hfc_origin_handle *open_content_file(struct hfc_fs *fs, struct hfc_content *content)
{
	struct hfc_file_identity known = hfc_get_content_identity(content);
	if (!known.file_key) {
		g_autoptr(hfc_inode) inode = hfc_get_content_inode(fs, content);
		return inode ? hfc_get_origin_handle(inode) : nullptr;
	}

	g_autofree char *path = hfc_get_content_path(content);
	struct hfc_origin_file *file;
	struct hfc_attributes attributes;
	if (fs->origin->ops->open(fs->origin, nullptr, path, O_RDONLY, 0, &file, &attributes))
		return nullptr;
	g_autoptr(hfc_origin_handle) origin_handle = hfc_create_origin_handle(&fs->fetcher, file);
	struct hfc_file_identity observed = hfc_make_file_identity(fs, path, &attributes);
	bool is_same_version = observed.file_key == known.file_key &&
			       hfc_are_versions_equal(observed.version, known.version);
	return is_same_version ? g_steal_pointer(&origin_handle) : nullptr;
}

/* The file is closed between batches, since NFS and FUSE cannot delete an open file at once. */
static uint64_t scrub_next_batch(struct hfc_fs *fs, struct hfc_comparison *comparison)
{
	g_autoptr(hfc_origin_handle) origin_handle = open_content_file(fs, comparison->content);
	if (origin_handle)
		return hfc_compare_next_batch(comparison, origin_handle, BATCH_SIZE);
	comparison->result = HFC_VERIFICATION_FAILED;
	return 0;
}

/* The kernel's pages cannot be compared, so they are dropped whatever the result. */
static void apply_result(struct hfc_fs *fs, const struct hfc_comparison *comparison)
{
	g_autoptr(hfc_inode) inode = hfc_get_content_inode(fs, comparison->content);
	bool is_changed = comparison->result == HFC_VERIFIED_CHANGED;
	if (is_changed)
		hfc_retire_content(comparison->content);
	if (!inode)
		return;
	hfc_apply_verification(inode, comparison->content,
			       is_changed ? HFC_VERIFIED_CHANGED : HFC_VERIFIED_PARTIALLY);
	hfc_drop_stale_pages(inode);
}

static void scrub_content(struct hfc_fs *fs, struct hfc_content *content)
{
	content->scrubbed_at = hfc_now();
	g_auto(hfc_comparison) comparison;
	hfc_begin_comparison(&comparison, content);
	bool has_next_batch = hfc_has_next_batch(&comparison);
	do {
		uint64_t length = has_next_batch ? scrub_next_batch(fs, &comparison) : 0;
		hfc_count(HFC_COUNT_VERIFIED_BYTES, length);
		has_next_batch = hfc_has_next_batch(&comparison) && !content->is_retired;
		if (!has_next_batch)
			apply_result(fs, &comparison);
		uint64_t delay = MAX(length, BATCH_SIZE) * HFC_SECOND / fs->settings.verify_rate;
		has_next_batch &= hfc_sleep_unless_stopping(fs, (int64_t)delay);
	} while (has_next_batch);
}

void hfc_scrub_cached_files(struct hfc_fs *fs)
{
	/* A reference would keep a content from garbage collection for the whole pass. */
	g_autoptr(GArray) due_ids = g_array_new(false, false, sizeof(uint64_t));
	GPtrArray *contents = hfc_list_contents(fs->catalog, "");
	for (guint i = 0; i < contents->len; i++) {
		struct hfc_content *content = contents->pdata[i];
		if (is_scrub_due(fs, content))
			g_array_append_val(due_ids, content->id);
	}
	g_ptr_array_unref(contents);

	for (guint i = 0; i < due_ids->len && !fs->is_stopping; i++) {
		g_autoptr(hfc_content) content =
			hfc_find_content_by_id(fs->catalog, g_array_index(due_ids, uint64_t, i));
		if (content)
			scrub_content(fs, content);
	}
}
