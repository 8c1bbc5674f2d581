/* A read: hits are handed over where they lie, and the gaps between them are fetched. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "core/base/log.h"
#include "core/catalog/content_reader.h"
#include "core/catalog/lookup_counters.h"
#include "core/fetch/fetch.h"
#include "core/fs/compaction_inputs.h"
#include "core/fs/identification.h"
#include "core/fs/revalidation.h"
#include "core/protocol/read_rules.h"

enum {
	PINS_MAX = 72, /* the largest read, in the usual smallest blocks */
	RUN_OF_A_STREAM = 64 << 10,
	RUN_OF_A_SCAN = 4 << 20,
};

struct reading {
	struct hfc_fs *fs;
	const struct hfc_read *request;
	struct hfc_handle *handle; /* until the bytes are delivered */
	int64_t started;
	struct hfc_content_reference file;
	struct hfc_range range; /* within the file */
	struct hfc_access_pattern pattern;
	bool paged, admits_data, missed;
	bool is_compaction; /* its blocks are not looked up, used or admitted */
	uint64_t at;	    /* all before it has been gathered */
	uint64_t counted;   /* no block that ends by here is another lookup */

	/* What has been gathered is in `copy` as far as `copied`, and then in the pinned pieces. */
	uint8_t *copy;
	uint64_t copied;
	int pins;
	struct hfc_entry_handle *pieces;
	struct iovec *parts;
};

static bool is_looked_up(const struct reading *reading, struct hfc_range block)
{
	struct hfc_range range = reading->range;
	if (reading->is_compaction)
		return false;
	if (!reading->paged)
		return hfc_read_counts_as_lookup(range, reading->pattern.previous_end, block);
	if (reading->pattern.sequential_length >= RUN_OF_A_STREAM)
		return block.start >= range.start && block.start < range.end;
	return 2 * hfc_range_overlap(range, block) >=
	       MIN(hfc_range_length(block), hfc_range_length(range));
}

/* Returns whether the read wanted this block, rather than just bytes beside another. */
static bool count_lookup(struct reading *reading, struct hfc_block block, bool hit,
			 enum hfc_tier tier)
{
	struct hfc_content *content = reading->file.content;
	if (block.range.end <= reading->counted || !is_looked_up(reading, block.range))
		return false;
	reading->counted = block.range.end;

	hfc_count_block_lookup(content, reading->fs->curve,
			       (struct hfc_block_lookup){block.range, block.type, hit, tier,
							 reading->admits_data});
	return true;
}

static void unpin_all(struct reading *reading)
{
	for (int i = 0; i < reading->pins; i++)
		hfc_cache_unpin(reading->fs->cache, &reading->pieces[i]);
	reading->pins = 0;
}

static void append_copy(struct reading *reading, const void *bytes, size_t length)
{
	if (!reading->copy)
		reading->copy = g_malloc(hfc_range_length(reading->range));
	memcpy(reading->copy + reading->copied, bytes, length);
	reading->copied += length;
}

/* Nothing stays pinned while the origin is read, as that may take for ever. */
static void copy_pinned(struct reading *reading)
{
	for (int i = 1; i <= reading->pins; i++)
		append_copy(reading, reading->parts[i].iov_base, reading->parts[i].iov_len);
	unpin_all(reading);
}

/* Takes the entry at `reading->at`. On a miss, `boundary` may learn where its block starts. */
static bool take_hit(struct reading *reading, uint64_t *boundary)
{
	struct hfc_cache *cache = reading->fs->cache;
	if (reading->pins == PINS_MAX)
		copy_pinned(reading);
	struct hfc_entry_handle *piece = &reading->pieces[reading->pins];
	if (!hfc_cache_find(cache, reading->file.content->id, reading->at, piece))
		return false;
	if (piece->cached_range.end >= piece->block.end)
		*boundary = piece->block.end;
	struct hfc_range rest = {reading->at, reading->range.end};
	if (hfc_read_gets_only_padding(rest, piece->cached_range, piece->block) ||
	    !hfc_cache_pin(cache, piece))
		return false;

	uint64_t end = MIN(piece->cached_range.end, reading->range.end);
	reading->parts[++reading->pins] =
		(struct iovec){(void *)(piece->bytes + (reading->at - piece->cached_range.start)),
			       end - reading->at};
	reading->at = end;

	/* Each part of a block that was cut is an entry, and must be seen to be used. */
	struct hfc_block block = {piece->block, piece->type};
	bool is_later_part = piece->cached_range.start > block.range.start && !reading->missed &&
			     is_looked_up(reading, block.range);
	if (count_lookup(reading, block, true, piece->tier) || is_later_part)
		hfc_cache_record_access(cache, piece);
	return true;
}

/* The gap runs up to the blocks at the end of the read that are cached. */
static uint64_t end_of_gap(const struct reading *reading)
{
	struct hfc_entry_handle piece;
	uint64_t end = reading->range.end;
	while (hfc_cache_find(reading->fs->cache, reading->file.content->id, end - 1, &piece) &&
	       piece.block.start > reading->at && piece.block.start < end)
		end = piece.block.start;
	return end;
}

static void log_slow_read(const struct reading *reading, int64_t took)
{
	g_autofree char *path = hfc_get_last_inode_path(reading->handle->inode);
	hfc_count(HFC_COUNT_SLOW_READS, 1);
	hfc_log_limited(HFC_LOG_WARNING,
			"slow read: %s, %" PRIu64 " bytes at %" PRIu64 ", took %" PRId64 " ms (%s)",
			path, hfc_range_length(reading->range), reading->range.start,
			took / HFC_MILLISECOND, reading->missed ? "a miss" : "a hit");
}

/* The reader may close its file at once, so the handle is of no use from here on. */
static void deliver_parts(struct reading *reading, const struct iovec *parts, int count)
{
	int64_t took = hfc_now() - reading->started, slow = reading->fs->settings.slow_read;
	if (slow && took > slow)
		log_slow_read(reading, took);
	if (reading->paged && reading->range.end < reading->request->range.end) {
		/* The kernel takes a short read as the end of the file. */
		struct hfc_inode *inode = reading->handle->inode;
		HFC_INODE_LOCKED(inode);
		inode->kernel_size.lower_bound =
			MIN(inode->kernel_size.lower_bound, (int64_t)reading->range.end);
	}
	reading->handle = NULL;
	reading->request->deliver(reading->request->context, parts, count);
}

static void deliver(struct reading *reading, const void *bytes, size_t length)
{
	deliver_parts(reading, &(struct iovec){(void *)bytes, length}, 1);
}

static struct hfc_fetch fetch_of_gap(const struct reading *reading, uint64_t boundary)
{
	return (struct hfc_fetch){
		.buffer = {.content = reading->file.content,
			   .origin_handle = reading->handle->origin_handle,
			   .stream = &reading->handle->stream,
			   .file_generation = reading->file.data_generation},
		.requested = {reading->at, end_of_gap(reading)},
		.boundary_hint =
			boundary <= reading->at && reading->at - boundary <= HFC_PADDING_MAX
				? boundary
				: HFC_NO_BOUNDARY,
		.is_paged = reading->paged,
		.is_sequential = reading->pattern.sequential_length >= RUN_OF_A_STREAM,
		.admits_data = reading->admits_data,
		.admission = reading->pattern.sequential_length >= RUN_OF_A_SCAN ? HFC_ADMIT_SCAN
										 : HFC_ADMIT_READ,
	};
}

/*
 * The origin may return good bytes to a retry, so no copy of corrupt ones must serve it. The pages
 * are locked until the reply. They are dropped when the next read() asks for the attributes.
 */
static void expire_corrupt_bytes(const struct reading *reading)
{
	struct hfc_inode *inode = reading->handle->inode;
	{
		HFC_INODE_LOCKED(inode);
		inode->data_generation++; /* discards what was read ahead */
		inode->record->has_stale_pages |= reading->paged;
	}
	if (reading->paged)
		reading->request->expire_attributes(reading->request->context);
}

/* Returns 1 if the fetch had all of the read, and it has been delivered. */
static int take_miss(struct reading *reading, uint64_t boundary, bool may_share)
{
	copy_pinned(reading);
	reading->missed = true;
	g_auto(hfc_fetch) fetch = fetch_of_gap(reading, boundary);
	fetch.may_coalesce = may_share;
	reading->fs->fetcher.waiting_reader_count++;
	int err = hfc_run_fetch(&fetch);
	reading->fs->fetcher.waiting_reader_count--;
	if (err)
		return err;
	if (fetch.has_corrupt_block)
		expire_corrupt_bytes(reading);

	/* The section is read once, so it may be gone by the time that anyone asks. */
	if (fetch.buffer.data.range.end > fetch.buffer.content->trailer.load_on_open)
		hfc_get_file_info(fetch.buffer.content);

	for (guint i = 0; i < fetch.blocks->len; i++) {
		struct hfc_block block = g_array_index(fetch.blocks, struct hfc_block, i);
		if (hfc_range_overlap(block.range, fetch.requested))
			count_lookup(reading, block, false, HFC_L1);
	}
	const uint8_t *bytes = hfc_get_buffer_bytes(&fetch.buffer.data, reading->at);
	size_t length = MIN(fetch.buffer.data.range.end, reading->range.end) - reading->at;
	reading->at += length;
	if (length == hfc_range_length(reading->range)) {
		deliver(reading, bytes, length);
		return 1;
	}
	append_copy(reading, bytes, length);
	return 0;
}

static int gather(struct reading *reading)
{
	uint64_t boundary = HFC_NO_BOUNDARY, shared_at = UINT64_MAX;
	while (reading->at < reading->range.end) {
		if (take_hit(reading, &boundary))
			continue;
		uint64_t at = reading->at;
		int done = take_miss(reading, boundary, at != shared_at);
		if (done == -EAGAIN && at != shared_at)
			shared_at = at;
		else if (done)
			return MIN(done, 0);
	}
	reading->parts[0] = (struct iovec){reading->copy, reading->copied};
	bool skip = !reading->copied;
	deliver_parts(reading, reading->parts + skip, reading->pins + 1 - skip);
	return 0;
}

static int read_through_cache(struct reading *reading)
{
	struct hfc_content *content = reading->file.content;
	struct hfc_entry_handle pieces[PINS_MAX];
	struct iovec parts[PINS_MAX + 1];
	reading->is_compaction = hfc_is_compaction_reader(reading->handle);
	reading->admits_data = !reading->is_compaction && content->settings[HFC_BLOCKCACHE] &&
			       !reading->handle->record->no_cache_blocks;
	reading->range.end = MAX(MIN(reading->range.end, content->size), reading->range.start);
	reading->at = reading->range.start;
	reading->pieces = pieces;
	reading->parts = parts;

	int err = gather(reading);
	unpin_all(reading);
	reading->pieces = NULL;
	reading->parts = NULL;
	g_free(reading->copy);
	return err;
}

static int pass_through(struct reading *reading, bool may_read_ahead)
{
	struct hfc_handle *handle = reading->handle;
	struct hfc_range range = reading->request->range;
	struct hfc_stream_file file = {.generation = reading->file.data_generation,
				       .size = reading->file.size};
	g_autofree uint8_t *bytes = g_malloc(hfc_range_length(range));
	ssize_t got = may_read_ahead
			      ? hfc_read_with_read_ahead(&handle->stream, &file, bytes, range)
			      : hfc_read_origin_file(handle->origin_handle, bytes, range);
	if (got < 0)
		return (int)got;
	hfc_count(HFC_COUNT_PASSED_READS, 1);
	reading->range.end = range.start + got;
	reading->missed = true;
	deliver(reading, bytes, got);
	return 0;
}

static void account(const struct reading *reading, int64_t took)
{
	uint64_t length = hfc_range_length(reading->range);
	hfc_count(HFC_COUNT_READS, 1);
	hfc_count(HFC_COUNT_READ_BYTES, length);
	if (!reading->file.content)
		return;

	struct hfc_family_counters *family = reading->file.content->family;
	hfc_count_latency(!reading->missed, took);
	hfc_latency_add(&family->latency, took);
	atomic_fetch_add_explicit(&family->read_bytes, length, memory_order_relaxed);
	if (reading->pattern.sequential_length >= RUN_OF_A_STREAM)
		atomic_fetch_add_explicit(&family->scan_bytes, length, memory_order_relaxed);
	if (reading->paged)
		atomic_fetch_add_explicit(&reading->fs->paged_read_count, 1, memory_order_relaxed);
}

int hfc_fs_read(struct hfc_fs *fs, uint64_t handle_id, const struct hfc_read *read)
{
	int64_t started = hfc_now();
	struct hfc_handle *handle = hfc_get_handle(fs, handle_id);
	if (!handle)
		return -EBADF;
	struct reading reading = {
		.fs = fs,
		.request = read,
		.handle = handle,
		.started = started,
		.file = hfc_get_current_content(handle),
		.range = read->range,
		.pattern = hfc_record_stream_read(&handle->stream, read->range),
		.paged = !read->unpaged && !handle->record->bypasses_pages,
	};
	g_autoptr(hfc_content) content = reading.file.content;

	int err = content ? read_through_cache(&reading)
			  : pass_through(&reading, !reading.file.has_writers);
	if (content && err == -ENODATA)
		hfc_refresh_inode(handle->inode);
	/* The fault may lie in bytes that the reader never asked for. HDFS has had its retries. */
	if (content && err && (err == -ENODATA || !fs->origin->immutable))
		err = pass_through(&reading, false);
	if (!err)
		account(&reading, hfc_now() - started);
	return err;
}
