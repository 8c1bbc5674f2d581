/* Prometheus's text format. What HBase spells as many names is here one series with labels. */
#include <inttypes.h>
#include <math.h>

#include "core/base/clock.h"
#include "core/base/text.h"
#include "core/stats/metrics.h"
#include "core/stats/reports.h"

static const char *const tier_names[] = {"l1", "l2"};
static const char *const result_names[] = {"miss", "hit"};

struct page {
	GString *text;
	const char *series; /* the one being written */
};

static void start_series(struct page *page, const char *name, const char *type, const char *help)
{
	g_string_append_printf(page->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
	page->series = name;
}

__attribute__((format(printf, 3, 4))) static void sample(struct page *page, uint64_t value,
							 const char *labels, ...)
{
	va_list arguments;
	va_start(arguments, labels);
	g_string_append_printf(page->text, "%s{", page->series);
	g_string_append_vprintf(page->text, labels, arguments);
	g_string_append_printf(page->text, "} %" PRIu64 "\n", value);
	va_end(arguments);
}

static char *label_value(const char *bytes)
{
	/* Two names must never give one label, as a newline and a literal \x0a would. */
	g_autoptr(GString) distinct = g_string_new(bytes);
	g_string_replace(distinct, "\\x", "\\x5cx", 0);
	g_autofree char *printable = hfc_printable(distinct->str);
	GString *label = g_string_new(printable);
	g_string_replace(label, "\\", "\\\\", 0);
	g_string_replace(label, "\"", "\\\"", 0);
	return g_string_free(label, false);
}

static void write_table(struct page *page, const struct hfc_snapshot *snapshot)
{
	for (const struct hfc_metric *metric = hfc_metrics; metric < hfc_metrics + hfc_metric_count;
	     metric++) {
		g_autofree char *name = hfc_metric_series(metric);
		if (!name)
			continue;
		json_auto_t *value = metric->read(snapshot, metric);
		g_autofree char *number =
			json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
		start_series(page, name, metric->type == HFC_METRIC_COUNTER ? "counter" : "gauge",
			     metric->help);
		g_string_append_printf(page->text, "%s %s\n", name, number);
	}

	g_autofree char *engine = label_value(snapshot->cache.engine);
	g_autofree char *read_path = label_value(snapshot->read_path);
	start_series(page, "hfcache_info", "gauge", "Always 1; the labels describe the mount.");
	sample(page, 1, "version=\"" HFC_VERSION "\",engine=\"%s\",read_path=\"%s\"", engine,
	       read_path);
}

static void write_lookups(struct page *page, const struct hfc_lookups *lookups)
{
	start_series(page, "hfcache_block_lookups_total", "counter",
		     "Block lookups. caching is whether a miss would be cached.");
	for (int kind = 0; kind < 4; kind++) {
		bool hit = kind / 2, caching = kind % 2;
		for (int tier = 0; tier < HFC_TIER_COUNT; tier++)
			for (int type = 0; type < HFC_BLOCK_TYPE_COUNT; type++)
				sample(page, lookups->count[hit][caching][tier][type],
				       "result=\"%s\",caching=\"%s\",tier=\"%s\",type=\"%s\"",
				       result_names[hit], caching ? "true" : "false",
				       tier_names[tier], hfc_block_type_name(type));
	}
}

static void write_by_type(struct page *page, enum hfc_tier tier, const uint64_t *values)
{
	for (int type = 0; type < HFC_BLOCK_TYPE_COUNT; type++)
		sample(page, values[type], "tier=\"%s\",type=\"%s\"", tier_names[tier],
		       hfc_block_type_name(type));
}

static void write_tiers(struct page *page, const struct hfc_cache_status *cache)
{
	start_series(page, "hfcache_tier_capacity_bytes", "gauge", "A tier's capacity.");
	for (int tier = 0; tier < HFC_TIER_COUNT; tier++)
		sample(page, cache->capacity[tier], "tier=\"%s\"", tier_names[tier]);

	start_series(page, "hfcache_tier_used_bytes", "gauge", "Room taken, after packing.");
	for (int tier = 0; tier < HFC_TIER_COUNT; tier++)
		sample(page, cache->tier[tier].stored_bytes, "tier=\"%s\"", tier_names[tier]);

	start_series(page, "hfcache_tier_blocks", "gauge", "Blocks held.");
	for (int tier = 0; tier < HFC_TIER_COUNT; tier++)
		write_by_type(page, tier, cache->tier[tier].blocks);

	start_series(page, "hfcache_tier_block_bytes", "gauge",
		     "Bytes of the blocks held, by type.");
	for (int tier = 0; tier < HFC_TIER_COUNT; tier++)
		write_by_type(page, tier, cache->tier[tier].bytes);

	start_series(page, "hfcache_tier_priority_bytes", "gauge",
		     "Bytes of the blocks held, by priority.");
	for (int tier = 0; tier < HFC_TIER_COUNT; tier++)
		for (int priority = 0; priority < HFC_PRIORITY_COUNT; priority++)
			sample(page, cache->tier[tier].priority_bytes[priority],
			       "tier=\"%s\",priority=\"%s\"", tier_names[tier],
			       hfc_priority_name(priority));
}

#define DURATION "hfcache_read_duration_seconds"

static void write_latency(struct page *page, const struct hfc_latency *latency, const char *result)
{
	uint64_t count = 0;
	page->series = DURATION "_bucket";
	for (int i = 0; i < HFC_LATENCY_BUCKETS - 1; i++) {
		count += latency->bucket[i];
		sample(page, count, "result=\"%s\",le=\"%.9g\"", result, ldexp(1e-6, i));
	}
	count = hfc_latency_count(latency);
	sample(page, count, "result=\"%s\",le=\"+Inf\"", result);
	g_string_append_printf(page->text, DURATION "_sum{result=\"%s\"} %.9f\n", result,
			       (double)latency->nanoseconds / HFC_SECOND);
	page->series = DURATION "_count";
	sample(page, count, "result=\"%s\"", result);
}

static void write_families(struct page *page, const struct hfc_snapshot *snapshot)
{
	guint count = snapshot->families->len;
	g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
	for (guint i = 0; i < count; i++) {
		g_autofree char *table = label_value(hfc_snapshot_family(snapshot, i)->table);
		g_autofree char *family = label_value(hfc_snapshot_family(snapshot, i)->family);
		g_ptr_array_add(labels,
				g_strdup_printf("table=\"%s\",family=\"%s\"", table, family));
	}

	start_series(page, "hfcache_family_lookups_total", "counter", "A family's block lookups.");
	for (guint i = 0; i < count; i++) {
		sample(page, hfc_snapshot_family(snapshot, i)->hits, "%s,result=\"hit\"",
		       (char *)labels->pdata[i]);
		sample(page, hfc_snapshot_family(snapshot, i)->misses, "%s,result=\"miss\"",
		       (char *)labels->pdata[i]);
	}
	start_series(page, "hfcache_family_used_bytes", "gauge",
		     "Room that a family's blocks take.");
	for (guint i = 0; i < count; i++)
		sample(page, hfc_snapshot_family(snapshot, i)->usage.stored_bytes, "%s",
		       (char *)labels->pdata[i]);
}

char *hfc_report_prometheus(const struct hfc_snapshot *snapshot)
{
	struct page page = {.text = g_string_new(NULL)};
	write_table(&page, snapshot);
	write_lookups(&page, &snapshot->counts.lookups);
	write_tiers(&page, &snapshot->cache);
	start_series(&page, DURATION, "histogram", "The time that reads spent in the daemon.");
	write_latency(&page, &snapshot->counts.hits, "hit");
	write_latency(&page, &snapshot->counts.misses, "miss");
	if (snapshot->families)
		write_families(&page, snapshot);
	return g_string_free(page.text, false);
}
