/*
 * HFile readers request whole blocks, so an exact range is first read speculatively, on the
 * assumption that it starts with a block header. The file's index is used only if that fails, or if
 * the kernel has rounded the range to pages.
 */
#include "core/fetch/fetch.h"

#include <errno.h>
#include <string.h>

#include "core/base/blocking.h"
#include "core/base/lock.h"
#include "core/catalog/content_reader.h"

enum {
	MAX_WHOLE_SPAN_SIZE = 256 << 10,
	MAX_REVERIFIED_BLOCK_SIZE = 2 << 20,
	MAX_HEADER_CHAIN_LENGTH = 64,
	SPECULATION_FAILED = 1,
};

void hfc_clear_fetch(struct hfc_fetch *fetch)
{
	hfc_clear_fetch_buffer(&fetch->buffer);
	g_clear_pointer(&fetch->blocks, g_array_unref);
}

static bool was_block_rejected(struct hfc_read_stream *stream, struct hfc_range block)
{
	if (!stream)
		return false;
	HFC_LOCKED(&stream->lock);
	return !memcmp(&stream->rejected_block, &block, sizeof(block));
}

static void record_rejected_block(struct hfc_read_stream *stream, struct hfc_range block)
{
	if (!stream)
		return;
	HFC_LOCKED(&stream->lock);
	stream->rejected_block = block;
}

static bool should_read_whole_block(const struct hfc_fetch *fetch, struct hfc_range block,
				    bool is_data)
{
	uint64_t length = hfc_range_length(block);
	uint64_t overlap = hfc_range_overlap(block, fetch->requested);
	if ((is_data && !fetch->admits_data) || length > HFC_BLOCK_MAX ||
	    length > fetch->buffer.origin_handle->fetcher->settings.max_block_size)
		return false;
	if (overlap == length)
		return true;
	if (!overlap || was_block_rejected(fetch->buffer.stream, block))
		return false;
	if (!fetch->is_paged)
		return fetch->requested.end > block.start + HFC_HEADER_MAX;

	/* A short overlap at either end only shares a page with the block that the reader needs. */
	return fetch->is_sequential || overlap > HFC_PAGE_SIZE + HFC_HEADER_MAX ||
	       2 * overlap >= hfc_range_length(fetch->requested);
}

static int prepare_block(void *context, struct hfc_block block)
{
	struct hfc_fetch *fetch = context;
	g_array_append_val(fetch->blocks, block);
	if (!should_read_whole_block(fetch, block.range, hfc_block_is_data(block.type)))
		return 0;
	return hfc_extend_fetch_buffer(
		&fetch->buffer,
		(struct hfc_range){block.range.start, block.range.end + HFC_HEADER_MAX});
}

static void finish_block(void *context, struct hfc_block block, int result)
{
	struct hfc_fetch *fetch = context;
	fetch->is_cache_full |= result == -ENOSPC;
	/* A very large block may be evicted before a sequential reader has finished it. */
	bool may_be_evicted =
		fetch->is_sequential && hfc_range_length(block.range) > HFC_METADATA_MAX / 16;
	fetch->has_corrupt_block |= result == -EBADMSG;
	/* A corrupt block is verified again for a retry, unless that is expensive. */
	if (result == -EBADMSG
		    ? hfc_range_length(block.range) > MAX_REVERIFIED_BLOCK_SIZE
		    : block.range.end > fetch->requested.end && (result || may_be_evicted))
		record_rejected_block(fetch->buffer.stream, block.range);
}

static struct hfc_range_admission make_admission_request(struct hfc_fetch *fetch)
{
	return (struct hfc_range_admission){
		.content = fetch->buffer.content,
		.buffer = &fetch->buffer.data,
		.admission = fetch->admission,
		.skips_data_blocks = !fetch->admits_data,
		.pads_to_pages = fetch->is_paged,
		.prepare_block = prepare_block,
		.finish_block = finish_block,
		.context = fetch,
	};
}

static int register_fetch(const struct hfc_fetch *fetch, struct hfc_active_fetch *active_fetch,
			  struct hfc_range blocks)
{
	return hfc_register_fetch(fetch->buffer.origin_handle->fetcher->active_fetches,
				  active_fetch, fetch->buffer.content, blocks,
				  fetch->requested.start, fetch->may_coalesce);
}

static int fetch_speculatively(struct hfc_fetch *fetch)
{
	struct hfc_range requested = fetch->requested;
	uint32_t header_size = fetch->buffer.content->trailer.header_size;
	/* A reader that has the block's header from its previous read starts after the header. */
	uint64_t header_offset = requested.start - MIN(requested.start, header_size);
	uint64_t candidates[] = {fetch->boundary_hint, requested.start, header_offset};

	g_auto(hfc_active_fetch) active_fetch = {};
	struct hfc_range blocks = {requested.start,
				   requested.end - MIN(requested.end, HFC_HEADER_MAX)};
	struct hfc_range read_range = {MIN(header_offset, fetch->boundary_hint),
				       requested.end + HFC_HEADER_MAX};
	int err = fetch->admits_data ? register_fetch(fetch, &active_fetch, blocks) : 0;
	if (err || (err = hfc_extend_fetch_buffer(&fetch->buffer, read_range)))
		return err;

	struct hfc_range_admission request = make_admission_request(fetch);
	for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++)
		if (hfc_has_block_header(&request, candidates[i]))
			return hfc_admit_range(&request,
					       (struct hfc_range){candidates[i], requested.end});
	return SPECULATION_FAILED;
}

static int read_index_block(void *context, uint8_t *output, size_t length, uint64_t offset)
{
	const struct hfc_fetch *parent = context;
	struct hfc_content *content = parent->buffer.content;
	struct hfc_range range = {offset, offset + length};
	for (bool is_first = true; !hfc_copy_content_range(content, range, output);
	     is_first = false) {
		g_auto(hfc_fetch) fetch = {
			.buffer = {.content = content,
				   .origin_handle = parent->buffer.origin_handle,
				   .is_random_read = true},
			.requested = range,
			.boundary_hint = offset,
			.admits_data = parent->admits_data,
			.may_coalesce = is_first,
			.admission = HFC_ADMIT_READ,
			.blocks = g_array_new(false, false, sizeof(struct hfc_block)),
		};
		int err = fetch_speculatively(&fetch);
		if (err == -EAGAIN && is_first)
			continue;
		if (err < 0 || fetch.buffer.data.range.end < range.end)
			return err < 0 ? err : -ENODATA;
		memcpy(output, hfc_get_buffer_bytes(&fetch.buffer.data, offset), length);
		break;
	}
	return 0;
}

static int locate_span(const struct hfc_content *content, uint64_t offset,
		       const struct hfc_block_source *index_source, struct hfc_span *span)
{
	if (offset < content->trailer.offset)
		return hfc_locate(content->locator, offset, index_source, span);
	*span = (struct hfc_span){.start = content->trailer.offset, .end = content->size};
	return 0;
}

int hfc_locate_span(const struct hfc_fetch *fetch, uint64_t offset, struct hfc_span *span)
{
	struct hfc_block_source index_source = {read_index_block, (void *)fetch};
	return locate_span(fetch->buffer.content, offset, &index_source, span);
}

/* Returns the end of the first block of `span`, 0 if the span is short, or a negative errno. */
static int64_t find_first_block_end(const struct hfc_fetch *fetch, const struct hfc_span *span)
{
	struct hfc_content *content = fetch->buffer.content;
	struct hfc_entry_handle entry;
	if (hfc_cache_find(content->cache, content->id, span->start, &entry) &&
	    entry.block.start == span->start)
		return (int64_t)entry.block.end;
	if (span->end - span->start <= MAX_WHOLE_SPAN_SIZE)
		return 0;

	uint8_t bytes[HFC_HEADER_MAX];
	struct hfc_header header;
	struct hfc_range range = {span->start, span->start + sizeof(bytes)};
	if (!hfc_copy_content_range(content, range, bytes)) {
		ssize_t length = hfc_read_origin_file(fetch->buffer.origin_handle, bytes, range);
		if (length != sizeof(bytes))
			return length < 0 ? length : -ENODATA;
	}
	if (hfc_header_parse_unlimited(bytes, content->trailer.header_size, &header))
		return -EBADMSG;
	return (int64_t)(span->start + header.size);
}

/*
 * Narrows `span` to the block that contains `offset`, or to a short run of blocks, since the index
 * is not trusted with a long span. Returns -EBADMSG if the chain of headers does not reach it.
 */
static int narrow_span(const struct hfc_fetch *fetch, uint64_t offset, struct hfc_span *span)
{
	for (int block_count = 0; block_count < MAX_HEADER_CHAIN_LENGTH; block_count++) {
		int64_t block_end = find_first_block_end(fetch, span);
		if (block_end <= 0)
			return (int)block_end;
		if ((uint64_t)block_end > offset) {
			span->end = MIN(span->end, (uint64_t)block_end);
			return 0;
		}
		span->start = block_end;
	}
	return -EBADMSG;
}

/* Finds the span at one end of the request. Returns 1 to read it whole, 0, or a negative errno. */
static int plan_edge_span(const struct hfc_fetch *fetch, uint64_t offset, struct hfc_span *span)
{
	int err = hfc_locate_span(fetch, offset, span);
	struct hfc_range range = {span->start, span->end};
	if (err || (span->is_data && !should_read_whole_block(fetch, range, true)))
		return err;
	if (!span->is_data && span->start + HFC_HEADER_MAX >= fetch->requested.end &&
	    !fetch->is_paged)
		return 0;

	err = narrow_span(fetch, offset, span);
	if (err)
		return err == -EBADMSG ? 0 : err;
	return should_read_whole_block(fetch, (struct hfc_range){span->start, span->end},
				       span->is_data);
}

/* Whether the blocks that were found leave a gap in `range`. */
static bool has_unparsed_bytes(const struct hfc_fetch *fetch, struct hfc_range range)
{
	for (guint i = 0; i < fetch->blocks->len; i++) {
		struct hfc_range block = g_array_index(fetch->blocks, struct hfc_block, i).range;
		if (block.start <= range.start)
			range.start = MAX(range.start, block.end);
	}
	return range.start < range.end;
}

static int fetch_by_index(struct hfc_fetch *fetch)
{
	struct hfc_range requested = fetch->requested;
	struct hfc_span first = {}, last = {};
	int reads_first = plan_edge_span(fetch, requested.start, &first), reads_last = reads_first;
	if (reads_first < 0)
		return reads_first;
	if (first.end >= requested.end)
		last = first;
	else if ((reads_last = plan_edge_span(fetch, requested.end - 1, &last)) < 0)
		return reads_last;

	bool includes_first = reads_first || first.start >= requested.start;
	struct hfc_range blocks = {includes_first ? first.start : first.end,
				   reads_last ? last.end : requested.end};
	struct hfc_range whole_blocks = {blocks.start, reads_last ? last.end : last.start};
	struct hfc_range read_range = {MIN(blocks.start, requested.start),
				       MAX(whole_blocks.end + HFC_HEADER_MAX, requested.end)};
	if (fetch->is_paged && !fetch->is_sequential) {
		read_range.start -= read_range.start % HFC_PAGE_SIZE;
		read_range.end += -read_range.end % HFC_PAGE_SIZE;
	}

	g_auto(hfc_active_fetch) active_fetch = {};
	int err = register_fetch(fetch, &active_fetch, whole_blocks);
	if (err || (err = hfc_extend_fetch_buffer(&fetch->buffer, read_range)))
		return err;
	if (!includes_first && first.is_data) {
		struct hfc_block skipped = {{first.start, first.end}, HFC_BLOCK_DATA};
		g_array_append_val(fetch->blocks, skipped);
	}
	struct hfc_range_admission request = make_admission_request(fetch);
	err = hfc_admit_range(&request, blocks);
	fetch->has_corrupt_block |= has_unparsed_bytes(fetch, whole_blocks);
	return err;
}

/* The buffer has been filled by fetch_speculatively(). */
static int admit_without_index(struct hfc_fetch *fetch)
{
	struct hfc_range_admission request = make_admission_request(fetch);
	struct hfc_block prefix;
	guint first_index = fetch->blocks->len;
	int err = hfc_admit_unindexed_range(&request, fetch->requested, &prefix);
	if (hfc_range_length(prefix.range))
		g_array_insert_val(fetch->blocks, first_index, prefix);
	return err;
}

static bool should_speculate(const struct hfc_fetch *fetch)
{
	const struct hfc_content *content = fetch->buffer.content;
	struct hfc_range requested = fetch->requested;
	struct hfc_span span;
	if (fetch->is_paged ||
	    (requested.start && (requested.start | requested.end) % HFC_PAGE_SIZE == 0))
		return false;
	return locate_span(content, requested.start, nullptr, &span) ||
	       (!span.is_data && requested.start < content->trailer.offset);
}

int hfc_run_fetch(struct hfc_fetch *fetch)
{
	hfc_will_block();
	fetch->blocks = g_array_new(false, false, sizeof(struct hfc_block));
	fetch->buffer.is_random_read = fetch->admission == HFC_ADMIT_READ && !fetch->is_sequential;
	bool speculates = should_speculate(fetch);
	int err = speculates ? fetch_speculatively(fetch) : SPECULATION_FAILED;
	if (err == SPECULATION_FAILED)
		err = fetch_by_index(fetch);
	if (err == -ENOTSUP)
		err = speculates ? SPECULATION_FAILED : fetch_speculatively(fetch);
	return err == SPECULATION_FAILED ? admit_without_index(fetch) : err;
}
