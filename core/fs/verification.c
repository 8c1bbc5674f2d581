#include "core/fs/verification.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/fs/timestamps.h"

enum {
	SAMPLE_SIZE = 2048,
	TMPFS_BATCH_SIZE = 256 << 10,
	IDLE_TIME_PER_CPU_TIME = 20,
};

static int hash_sample(struct hfc_origin_handle *origin_handle, uint64_t offset,
		       struct hfc_fingerprint *fingerprint)
{
	uint8_t sample[SAMPLE_SIZE];
	struct hfc_range range = {offset, offset + sizeof(sample)};
	if (hfc_read_origin_file(origin_handle, sample, range) != sizeof(sample))
		return -EIO;
	fingerprint->value = XXH3_64bits_withSeed(sample, sizeof(sample), fingerprint->value);
	fingerprint->matches |= fingerprint->value == fingerprint->expected;
	return 0;
}

/* Two files with the same keys can have the same tail, but differ in their cells or file info. */
static int hash_samples(struct hfc_origin_handle *origin_handle, uint64_t file_size,
			const struct hfc_trailer *trailer, struct hfc_fingerprint *fingerprint)
{
	if (file_size <= HFC_TAIL_SIZE)
		return 0;
	int err = hash_sample(origin_handle, 0, fingerprint);
	if (!err)
		err = hash_sample(origin_handle, file_size / 2, fingerprint);
	if (!err && trailer->file_info < file_size - HFC_TAIL_SIZE)
		err = hash_sample(origin_handle, trailer->file_info, fingerprint);
	return err;
}

int hfc_read_fingerprint(struct hfc_origin_handle *origin_handle, uint64_t file_size,
			 struct hfc_fingerprint *fingerprint, struct hfc_trailer *trailer)
{
	struct hfc_origin *origin = origin_handle->fetcher->origin;
	uint8_t tail[HFC_TAIL_SIZE];
	size_t length = MIN(file_size, sizeof(tail));
	if (!length)
		return -EBADMSG;

	/*
	 * A write sets ctime when it begins. This takes the inode's lock, and so waits for a long
	 * write to end. Otherwise the old bytes could be cached under the new ctime. The offset is
	 * past the end, so the file position, which appends rely on, is unchanged.
	 */
	hfc_will_block();
	if (!origin->remote)
		lseek(origin_handle->file->fd, INT64_MAX, SEEK_DATA);

	struct hfc_range range = {file_size - length, file_size};
	if (hfc_read_origin_file(origin_handle, tail, range) != (ssize_t)length)
		return -EIO;
	fingerprint->value = hfc_hash_tail(tail, length);
	/* HDFS can truncate a file and append to it, which may leave the same size and tail. */
	if (origin->ops->edition)
		fingerprint->value ^= origin->ops->edition(origin, origin_handle->file);
	fingerprint->matches = fingerprint->value == fingerprint->expected;

	int err = hfc_trailer_parse(tail, length, file_size, trailer);
	if (err)
		return err;
	hfc_parse_tail_metadata(trailer, tail, length);
	bool expects_samples = fingerprint->expected && !fingerprint->matches && !origin->immutable;
	if (fingerprint->includes_samples || expects_samples)
		return hash_samples(origin_handle, file_size, trailer, fingerprint);
	return 0;
}

void hfc_begin_comparison(struct hfc_comparison *comparison, struct hfc_content *content)
{
	*comparison = (struct hfc_comparison){.content = content};
	comparison->ranges =
		hfc_cache_list_ranges(content->cache, content->id, &comparison->range_count);
	uint64_t covered_end = 0;
	for (size_t i = 0; i < comparison->range_count; i++)
		if (comparison->ranges[i].start <= covered_end)
			covered_end = MAX(covered_end, comparison->ranges[i].end);
	if (covered_end < content->size)
		comparison->result = HFC_VERIFIED_PARTIALLY;
}

void hfc_end_comparison(struct hfc_comparison *comparison)
{
	g_free(comparison->ranges);
}

/*
 * Compares `range` as readers get it, which is from the entry that reaches furthest. Returns
 * HFC_VERIFIED_PARTIALLY if it has been evicted.
 */
static enum hfc_verification compare_range(const struct hfc_content *content,
					   struct hfc_range range, const uint8_t *expected)
{
	struct hfc_entry_handle entry;
	if (!hfc_cache_find(content->cache, content->id, range.start, &entry) ||
	    !hfc_cache_pin(content->cache, &entry))
		return HFC_VERIFIED_PARTIALLY;
	uint64_t end = MIN(range.end, entry.cached_range.end);
	bool is_equal = !memcmp(entry.bytes + (range.start - entry.cached_range.start), expected,
				end - range.start);
	hfc_cache_unpin(content->cache, &entry);
	if (!is_equal)
		return HFC_VERIFIED_CHANGED;
	return end < range.end ? HFC_VERIFIED_PARTIALLY : HFC_VERIFIED_UNCHANGED;
}

uint64_t hfc_compare_next_batch(struct hfc_comparison *comparison,
				struct hfc_origin_handle *origin_handle, uint64_t batch_size)
{
	const struct hfc_range *ranges = comparison->ranges;
	size_t first = comparison->next_index, end = first + 1;
	struct hfc_range batch = ranges[first];
	for (; end < comparison->range_count && ranges[end].end <= batch.start + batch_size; end++)
		batch.end = MAX(batch.end, ranges[end].end);
	comparison->next_index = end;

	g_autofree uint8_t *expected = g_malloc(hfc_range_length(batch));
	ssize_t length = hfc_read_origin_file(origin_handle, expected, batch);
	if (length != (ssize_t)hfc_range_length(batch))
		comparison->result = length < 0 ? HFC_VERIFICATION_FAILED : HFC_VERIFIED_CHANGED;
	for (size_t i = first; i < end && comparison->result <= HFC_VERIFIED_PARTIALLY; i++) {
		auto result = compare_range(comparison->content, ranges[i],
					    expected + (ranges[i].start - batch.start));
		comparison->result = MAX(comparison->result, result);
	}
	return MAX(length, 0);
}

enum hfc_verification hfc_compare_cached_blocks(struct hfc_fs *fs, struct hfc_content *content,
						struct hfc_origin_handle *origin_handle,
						const struct stat *status)
{
	int64_t started_at = hfc_now();
	if (hfc_classify_timestamps(fs, status) != HFC_TIMESTAMPS_OMIT_STORES ||
	    started_at < content->next_comparison_at)
		return HFC_VERIFIED_UNCHANGED;

	int64_t cpu_time = -hfc_clock(CLOCK_THREAD_CPUTIME_ID);
	g_auto(hfc_comparison) comparison;
	hfc_begin_comparison(&comparison, content);
	while (hfc_has_next_batch(&comparison))
		hfc_compare_next_batch(&comparison, origin_handle, TMPFS_BATCH_SIZE);
	cpu_time += hfc_clock(CLOCK_THREAD_CPUTIME_ID);
	if (comparison.result <= HFC_VERIFIED_PARTIALLY)
		content->next_comparison_at = started_at + MAX(fs->settings.attr_timeout,
							       IDLE_TIME_PER_CPU_TIME * cpu_time);
	return comparison.result;
}

static enum hfc_verification verify_content(struct hfc_fs *fs, struct hfc_content *content,
					    struct hfc_origin_handle *origin_handle,
					    const struct stat *status)
{
	struct hfc_file_identity identity = hfc_get_content_identity(content);
	struct hfc_trailer trailer;
	struct hfc_fingerprint fingerprint = {.includes_samples = true,
					      .expected = identity.fingerprint};
	int err = hfc_read_fingerprint(origin_handle, content->size, &fingerprint, &trailer);
	if (err == -EIO)
		return HFC_VERIFICATION_FAILED;
	if (err || !fingerprint.matches)
		return HFC_VERIFIED_CHANGED;
	return hfc_compare_cached_blocks(fs, content, origin_handle, status);
}

void hfc_apply_verification(struct hfc_inode *inode, struct hfc_content *content,
			    enum hfc_verification result)
{
	bool is_changed = result == HFC_VERIFIED_CHANGED;
	g_autoptr(hfc_content) released_content = nullptr;
	HFC_INODE_LOCKED(inode);
	inode->record->has_stale_pages |= is_changed || result == HFC_VERIFIED_PARTIALLY;
	if (is_changed && inode->content == content) {
		inode->record->is_orphaned |=
			!inode->fs->origin->stable_ids && !inode->is_modified && inode->open;
		inode->data_generation++;
		released_content = hfc_swap_inode_content(inode, nullptr, false);
	}
}

bool hfc_verify_open_file(struct hfc_inode *inode, struct hfc_origin_handle *origin_handle,
			  bool must_succeed)
{
	g_autoptr(hfc_content) content = nullptr;
	struct stat status;
	{
		HFC_INODE_LOCKED(inode);
		if (!inode->open || !inode->content)
			return true;
		content = hfc_ref_content(inode->content);
		status = inode->record->stat;
		inode->open->verified_at = hfc_now();
	}
	enum hfc_verification result = verify_content(inode->fs, content, origin_handle, &status);
	if (result == HFC_VERIFICATION_FAILED && must_succeed)
		result = HFC_VERIFIED_CHANGED;
	if (result == HFC_VERIFIED_CHANGED)
		hfc_retire_content(content);
	hfc_apply_verification(inode, content, result);
	return result != HFC_VERIFIED_CHANGED;
}
