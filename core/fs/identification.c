#include "core/fs/identification.h"

#include "core/catalog/content_policy.h"
#include "core/fs/device_table.h"
#include "core/fs/mapped_stores.h"
#include "core/fs/revalidation.h"
#include "core/fs/timestamps.h"
#include "core/fs/verification.h"

enum {
	MAX_ATTEMPTS = 3
};

/* One attempt at identification. It is discarded if the inode's data generation changes. */
struct attempt {
	uint64_t data_generation;
	struct hfc_file_identity identity;
	struct stat status;
	bool has_racy_times, is_orphaned;

	/* Results. */
	struct hfc_content *content;
	bool has_unverified_pages;
	bool should_retry; /* at the next refresh of the attributes, even if they are the same */
};

/*
 * Sets the attempt's fingerprint, and retires the file's known content if the file contradicts it.
 * Returns the error of hfc_read_fingerprint().
 */
static int examine_file(struct hfc_origin_handle *origin_handle, struct hfc_fs *fs,
			struct attempt *attempt, bool is_reliable, struct hfc_trailer *trailer)
{
	struct hfc_file_identity *identity = &attempt->identity, known_identity = {};
	g_autoptr(hfc_content) known =
		attempt->is_orphaned
			? nullptr
			: hfc_find_content(fs->catalog, identity->file_key, &known_identity);
	bool is_same_version =
		known && hfc_are_versions_equal(known_identity.version, identity->version);
	struct hfc_fingerprint fingerprint = {
		.includes_samples = !is_reliable,
		.expected = is_same_version ? known_identity.fingerprint : 0,
	};
	int err =
		hfc_read_fingerprint(origin_handle, identity->version.size, &fingerprint, trailer);
	if (known && err && err != -EIO)
		hfc_retire_content(known);
	identity->fingerprint = fingerprint.value;
	if (err || !is_same_version || !fingerprint.matches)
		return err;

	enum hfc_verification result =
		hfc_compare_cached_blocks(fs, known, origin_handle, &attempt->status);
	attempt->has_unverified_pages = result != HFC_VERIFIED_UNCHANGED;
	if (result == HFC_VERIFIED_UNCHANGED || result == HFC_VERIFIED_PARTIALLY)
		hfc_set_content_fingerprint(known, fingerprint.value);
	else
		hfc_retire_content(known);
	return 0;
}

/*
 * Whether a file on a local disk could change and keep its times. Only an HFile is worth a
 * writeback. The pages of another file expire with its attributes while it has a writer.
 */
static bool has_hidden_writer(struct hfc_fs *fs, struct hfc_origin_handle *origin_handle,
			      const struct attempt *attempt, bool is_hfile)
{
	dev_t device = attempt->status.st_dev;
	return !attempt->has_racy_times && !fs->origin->immutable &&
	       !hfc_get_remote_device(fs, device) &&
	       hfc_get_filesystem_class(fs, device) != HFC_FILESYSTEM_IN_RAM &&
	       !hfc_expose_mapped_stores(origin_handle, !is_hfile);
}

/* Returns -EAGAIN for an HFile that changed too recently to be given a content id. */
static int run_attempt(struct hfc_fs *fs, struct hfc_origin_handle *origin_handle, const char *path,
		       struct attempt *attempt)
{
	const struct hfc_origin_file *file = origin_handle->file;
	attempt->should_retry = file->growing;
	if (attempt->should_retry || (file->decrypted && !hfc_cache_accepts_decrypted(fs->cache)))
		return 0;

	bool is_reliable = hfc_has_reliable_timestamps(fs, &attempt->status);
	if (is_reliable && !attempt->is_orphaned)
		attempt->content =
			hfc_find_current_content(fs->catalog, attempt->identity.file_key,
						 attempt->identity.version, attempt->status.st_dev);
	if (attempt->content)
		return 0;

	struct hfc_trailer trailer;
	int err = examine_file(origin_handle, fs, attempt, is_reliable, &trailer);
	attempt->should_retry = err == -EIO || has_hidden_writer(fs, origin_handle, attempt, !err);
	if (err || attempt->should_retry)
		return 0;
	struct hfc_file_registration registration = {
		.identity = attempt->identity,
		.path = path,
		.trailer = &trailer,
		.device = attempt->status.st_dev,
		.is_decrypted = file->decrypted,
		/* HBase sets a new mtime on each file that it archives. A gateway may give no
		   edition. */
		.ignores_times = fs->origin->immutable &&
				 fs->origin->ops->edition(fs->origin, origin_handle->file),
		.is_conclusive = is_reliable && !fs->origin->immutable,
		.must_exist = attempt->has_racy_times,
		.is_anonymous = attempt->is_orphaned,
	};
	attempt->content = hfc_register_file(fs->catalog, &registration);
	return attempt->content ? 0 : -EAGAIN;
}

/* Needs the inode's lock. */
static bool is_content_unknown(const struct hfc_inode *inode)
{
	return !inode->is_identified || (inode->content && inode->content->is_retired);
}

/* Returns false if the inode needs no identification, or cannot be identified now. */
static bool begin_attempt(struct hfc_inode *inode, const char *path, struct attempt *attempt)
{
	HFC_INODE_LOCKED(inode);
	if (!is_content_unknown(inode) || inode->open->is_writing || inode->metadata_change_count)
		return false;
	*attempt = (struct attempt){
		.data_generation = inode->data_generation,
		.identity = hfc_get_inode_file_identity(inode, path),
		.status = inode->record->stat,
		.has_racy_times = inode->record->has_racy_times,
		.is_orphaned = inode->record->is_orphaned,
	};
	return true;
}

static void commit_attempt(struct hfc_inode *inode, struct attempt *attempt)
{
	g_autoptr(hfc_content) released_content = attempt->content;
	HFC_INODE_LOCKED(inode);
	if (inode->data_generation != attempt->data_generation)
		return;
	if (attempt->content || attempt->should_retry)
		inode->record->has_racy_times = attempt->should_retry;
	inode->record->has_stale_pages |= inode->is_modified;
	inode->is_modified = false;
	released_content = hfc_swap_inode_content(inode, attempt->content, true);
	inode->record->has_stale_pages |=
		attempt->has_unverified_pages ||
		(released_content && released_content != attempt->content);
}

static bool has_invalid_attributes(struct hfc_inode *inode)
{
	HFC_INODE_LOCKED(inode);
	return !inode->valid_until;
}

static void identify_inode(struct hfc_inode *inode, struct hfc_origin_handle *origin_handle)
{
	HFC_INODE_OPERATIONS_LOCKED(inode);
	g_autofree char *path = hfc_get_last_inode_path(inode);
	if (has_invalid_attributes(inode) && hfc_refresh_inode(inode))
		return;

	struct attempt attempt;
	for (int count = 1; count <= MAX_ATTEMPTS && begin_attempt(inode, path, &attempt);
	     count++) {
		int err = run_attempt(inode->fs, origin_handle, path, &attempt);
		if (err == -EAGAIN && count < MAX_ATTEMPTS) {
			hfc_sleep(hfc_get_racy_time_remaining(inode->fs, &attempt.status));
			hfc_refresh_inode(inode);
			continue;
		}
		if (attempt.content) {
			hfc_set_content_path(attempt.content, path);
			hfc_apply_content_policy(attempt.content);
		}
		commit_attempt(inode, &attempt);
	}
}

/* Returns false if the inode should be identified first, unless `is_final`. */
static bool get_reference(struct hfc_inode *inode, bool is_final,
			  struct hfc_content_reference *reference)
{
	HFC_INODE_LOCKED(inode);
	bool is_unknown = is_content_unknown(inode);
	if (is_unknown && !inode->open->is_writing && !is_final)
		return false;
	*reference = (struct hfc_content_reference){
		.content = is_unknown ? nullptr : hfc_ref_content(inode->content),
		.data_generation = inode->data_generation,
		.size = inode->record->stat.st_size,
		.has_writers = inode->open->writer_count || inode->metadata_change_count,
	};
	return true;
}

struct hfc_content_reference hfc_identify_content(struct hfc_handle *handle)
{
	struct hfc_content_reference reference;
	if (!get_reference(handle->inode, false, &reference)) {
		identify_inode(handle->inode, handle->origin_handle);
		get_reference(handle->inode, true, &reference);
	}
	return reference;
}

struct hfc_content_reference hfc_get_current_content(struct hfc_handle *handle)
{
	{
		HFC_INODE_LOCKED(handle->inode);
		hfc_confirm_handle_open(handle);
	}
	hfc_revalidate_inode(handle->inode);
	return hfc_identify_content(handle);
}
