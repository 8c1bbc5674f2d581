/*
 * The index is ordered by key, but it can be searched by offset too, because a leaf is written
 * straight after the data blocks that it lists. Call the end of the last block beneath an entry its
 * reach, counting a leaf as beneath itself. Reaches rise from entry to entry, and an offset belongs
 * to the first entry that reaches past it. Intermediate blocks lie at the end of the file, so the
 * reach of one is found by following its last entry down to a leaf.
 */
#include "core/hfile/locator.h"

#include <errno.h>
#include <stdatomic.h>

#include "core/hfile/encoding.h"
#include "core/hfile/index.h"

/* An index that has to be read and unpacked this much to find one block is of no use. */
enum {
	SEARCH_BYTES_MAX = 4 * HFC_METADATA_MAX
};

/* A block's height says what it lists. */
enum {
	LISTS_DATA = 1,
	LISTS_LEAVES = 2
};

struct hfc_locator {
	uint64_t number;
	struct hfc_trailer trailer;
	atomic_bool is_useless;
};

struct search {
	const struct hfc_locator *locator;
	const struct hfc_block_source *source;
	uint64_t bytes_spent;
	bool source_failed;
};

struct hfc_locator *hfc_locator_new(const struct hfc_trailer *trailer)
{
	static _Atomic uint64_t next_number;
	struct hfc_locator *locator = g_new(struct hfc_locator, 1);
	locator->number = atomic_fetch_add(&next_number, 1);
	locator->trailer = *trailer;
	atomic_init(&locator->is_useless,
		    !trailer->header_size || !hfc_payloads_are_readable(trailer) ||
			    !trailer->index_levels ||
			    trailer->index_levels > HFC_INDEX_LEVELS_MAX ||
			    trailer->root_entries > HFC_INDEX_ENTRIES_MAX ||
			    trailer->file_info - trailer->root_index > HFC_METADATA_MAX);
	return locator;
}

void hfc_locator_free(struct hfc_locator *locator)
{
	g_free(locator);
}

static enum hfc_block_type type_at(const struct hfc_trailer *trailer, uint32_t height)
{
	if (height == trailer->index_levels)
		return HFC_BLOCK_ROOT_INDEX;
	return height == LISTS_DATA ? HFC_BLOCK_LEAF_INDEX : HFC_BLOCK_INTERMEDIATE_INDEX;
}

static struct hfc_decoded_index *decode(struct search *search, struct hfc_index_key key,
					struct hfc_bytes block, uint32_t height)
{
	const struct hfc_trailer *trailer = &search->locator->trailer;
	struct hfc_header header;
	g_autofree uint8_t *plain = NULL;
	if (block.length < trailer->header_size ||
	    hfc_header_parse(block.at, trailer->header_size, &header) ||
	    header.size > block.length || header.type != type_at(trailer, height) ||
	    hfc_block_unpack(trailer, &header, block.at, &plain))
		return NULL;

	search->bytes_spent += MAX(block.length, header.plain_size);
	struct hfc_bytes payload = hfc_bytes_of(plain, header.plain_size);
	if (header.type == HFC_BLOCK_ROOT_INDEX)
		return hfc_index_decode_root(key, payload, trailer->root_entries);
	return hfc_index_decode(key, payload);
}

static int load(struct search *search, struct hfc_extent where, uint32_t height,
		struct hfc_decoded_index **index)
{
	struct hfc_index_key key = {search->locator->number, where.offset};
	*index = hfc_index_pool_find(key);
	if (*index)
		return 0;
	if (where.size > HFC_METADATA_MAX || search->bytes_spent > SEARCH_BYTES_MAX)
		return -ENOTSUP;
	if (!search->source)
		return -EAGAIN;

	g_autofree uint8_t *block = g_malloc(where.size);
	int err = search->source->read(search->source->context, block, where.size, where.offset);
	if (err < 0) {
		search->source_failed = true;
		return err;
	}
	*index = decode(search, key, hfc_bytes_of(block, where.size), height);
	if (!*index)
		return -ENOTSUP;
	hfc_index_pool_add(*index);
	return 0;
}

/* `entry` is listed by a block of that height. */
static int reach_of(struct search *search, struct hfc_extent entry, uint32_t height,
		    uint64_t *reach)
{
	for (; height > LISTS_LEAVES; height--) {
		g_autoptr(hfc_decoded_index) index = NULL;
		int err = load(search, entry, height - 1, &index);
		if (err)
			return err;
		entry = index->children[index->count - 1];
	}
	*reach = hfc_extent_end(entry);
	return 0;
}

/*
 * Returns the position of the first entry that reaches past `offset`, or their count. Raises
 * `floor` to the reach of the entry before it.
 */
static int find_entry(struct search *search, const struct hfc_decoded_index *index, uint32_t height,
		      uint64_t offset, uint64_t *floor)
{
	uint32_t low = 0, high = index->count;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		uint64_t reach;
		int err = reach_of(search, index->children[middle], height, &reach);
		if (err)
			return err;
		if (reach > offset) {
			high = middle;
		} else {
			low = middle + 1;
			*floor = MAX(*floor, reach);
		}
	}
	return low;
}

static int descend(struct search *search, uint64_t offset, struct hfc_span *span)
{
	const struct hfc_trailer *trailer = &search->locator->trailer;
	struct hfc_extent where = {trailer->root_index, trailer->file_info - trailer->root_index};
	uint64_t floor = 0;

	for (uint32_t height = trailer->index_levels;; height--) {
		if (offset >= where.offset) {
			*span = (struct hfc_span){where.offset, hfc_extent_end(where),
						  .is_data = !height};
			return where.offset >= floor ? 0 : -ENOTSUP;
		}
		if (!height)
			break;

		g_autoptr(hfc_decoded_index) index = NULL;
		int err = load(search, where, height, &index);
		int position = err ? err : find_entry(search, index, height, offset, &floor);
		if (position < 0)
			return position;
		if ((uint32_t)position == index->count)
			break;
		where = index->children[position];
	}
	/* Between the blocks that the index lists lie bloom chunks, meta or index blocks. */
	*span = (struct hfc_span){floor, where.offset, .is_data = false};
	return 0;
}

int hfc_locate(struct hfc_locator *locator, uint64_t offset, const struct hfc_block_source *source,
	       struct hfc_span *span)
{
	if (atomic_load_explicit(&locator->is_useless, memory_order_relaxed))
		return -ENOTSUP;
	if (offset >= locator->trailer.load_on_open) {
		*span = (struct hfc_span){locator->trailer.load_on_open, locator->trailer.offset,
					  .is_data = false};
		return 0;
	}

	struct search search = {.locator = locator, .source = source};
	int err = descend(&search, offset, span);
	if (err == -ENOTSUP && !search.source_failed)
		atomic_store_explicit(&locator->is_useless, true, memory_order_relaxed);
	return err;
}
