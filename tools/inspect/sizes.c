#include "tools/inspect/sizes.h"

void hfc_sizes_add(struct hfc_sizes *sizes, uint64_t size, uint64_t count)
{
	if (!sizes->counts)
		sizes->counts = g_hash_table_new(NULL, NULL);
	gpointer key = GSIZE_TO_POINTER(size);
	uint64_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(sizes->counts, key));
	g_hash_table_insert(sizes->counts, key, GSIZE_TO_POINTER(before + count));
	sizes->count += count;
	sizes->bytes += size * count;
}

static void add_to_sizes(gpointer size, gpointer count, gpointer sizes)
{
	hfc_sizes_add(sizes, GPOINTER_TO_SIZE(size), GPOINTER_TO_SIZE(count));
}

void hfc_sizes_merge(struct hfc_sizes *sizes, const struct hfc_sizes *more)
{
	if (more->counts)
		g_hash_table_foreach(more->counts, add_to_sizes, sizes);
}

void hfc_sizes_clear(struct hfc_sizes *sizes)
{
	if (sizes->counts)
		g_hash_table_unref(sizes->counts);
	*sizes = (struct hfc_sizes){0};
}

static void add_to_array(gpointer size, gpointer count, gpointer array)
{
	struct hfc_size_count entry = {GPOINTER_TO_SIZE(size), GPOINTER_TO_SIZE(count)};
	g_array_append_val(array, entry);
}

static int by_size(gconstpointer one, gconstpointer other)
{
	const struct hfc_size_count *a = one, *b = other;
	return (a->size > b->size) - (a->size < b->size);
}

GArray *hfc_sizes_sorted(const struct hfc_sizes *sizes)
{
	GArray *sorted = g_array_new(FALSE, FALSE, sizeof(struct hfc_size_count));
	if (sizes->counts)
		g_hash_table_foreach(sizes->counts, add_to_array, sorted);
	g_array_sort(sorted, by_size);
	return sorted;
}

uint64_t hfc_sizes_percentile(const struct hfc_sizes *sizes, unsigned percent)
{
	g_autoptr(GArray) sorted = hfc_sizes_sorted(sizes);
	uint64_t seen = 0;
	for (guint i = 0; i < sorted->len; i++) {
		const struct hfc_size_count *entry =
			&g_array_index(sorted, struct hfc_size_count, i);
		seen += entry->count;
		if (seen * 100 >= sizes->count * percent)
			return entry->size;
	}
	return 0;
}
