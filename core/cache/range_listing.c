/* Lists the ranges of a content that are cached, in any tier and of any type. */
#include "core/cache/entries.h"

static void list_shard_ranges(struct hfc_shard *shard, uint64_t content_id, GArray *ranges)
{
	HFC_LOCKED(&shard->lock);
	struct hfc_cached_content *content = hfc_content_table_find(&shard->contents, content_id);
	if (!content)
		return;
	g_autoptr(GArray) records = hfc_content_list_records(&shard->contents, content);
	for (unsigned i = 0; i < records->len; i++) {
		struct hfc_entry entry = hfc_get_entry(shard, g_array_index(records, uint32_t, i));
		struct hfc_range range = hfc_entry_get_cached_range(&entry);
		g_array_append_val(ranges, range);
	}
}

static int compare_starts(const void *a, const void *b)
{
	const struct hfc_range *left = a, *right = b;
	return (left->start > right->start) - (left->start < right->start);
}

struct hfc_range *hfc_cache_list_ranges(struct hfc_cache *cache, uint64_t content, size_t *count)
{
	GArray *ranges = g_array_sized_new(false, false, sizeof(struct hfc_range), 1);
	HFC_EACH_SHARD (shard, cache)
		list_shard_ranges(shard, content, ranges);
	g_array_sort(ranges, compare_starts);
	*count = ranges->len;
	return (struct hfc_range *)g_array_free(ranges, false);
}
