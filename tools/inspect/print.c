/* Prints reports. */
#include <inttypes.h>
#include <stdio.h>

#include "core/base/text.h"
#include "tools/inspect/report.h"

/* The least gain, in points of waste, that is worth a change to HBase's settings. */
static const double worthwhile = 1;

static json_int_t number(json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *text(json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static bool flag(json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static struct hfc_size_text size(json_t *object, const char *key)
{
	return hfc_size_text(number(object, key));
}

void hfc_print_report_json(json_t *report, const GArray *blocks)
{
	putchar('{');
	json_dumpf(report, stdout, JSON_EMBED | JSON_REAL_PRECISION(4));
	if (blocks) {
		fputs(", \"blocks\": [", stdout);
		for (guint i = 0; i < blocks->len; i++) {
			const struct hfc_listed_block *block =
				&g_array_index(blocks, struct hfc_listed_block, i);
			printf("%s\n{\"offset\": %" PRIu64 ", \"size\": %u, \"type\": \"%s\"}",
			       i ? "," : "", block->offset, block->size,
			       hfc_block_type_name(block->type));
		}
		putchar(']');
	}
	putchar('}');
}

static void print_sizes(const char *name, json_t *sizes)
{
	printf("  %-24s %9lld %10s %10s %10s %10s %10s\n", name, number(sizes, "count"),
	       size(sizes, "bytes").text, size(sizes, "p50").text, size(sizes, "p90").text,
	       size(sizes, "p99").text, size(sizes, "max").text);
}

static void print_types(json_t *report)
{
	printf("  %-24s %9s %10s %10s %10s %10s %10s\n", "TYPE", "BLOCKS", "TOTAL", "P50", "P90",
	       "P99", "MAX");
	const char *name;
	json_t *sizes;
	json_object_foreach (json_object_get(report, "types"), name, sizes)
		print_sizes(name, sizes);
	sizes = json_object_get(report, "unpackedData");
	if (number(sizes, "count"))
		print_sizes("data, unpacked", sizes);
}

static void print_file(json_t *report)
{
	json_t *trailer = json_object_get(report, "trailer");
	printf("%s\n", text(report, "path"));
	printf("  file      %s, version %s, codec %s, checksum %s%s%s\n",
	       size(report, "bytes").text, text(report, "version"), text(report, "codec"),
	       text(report, "checksum"), flag(report, "encrypted") ? ", encrypted" : "",
	       flag(report, "fromCompaction") ? ", written by a compaction" : "");
	printf("  cells     %lld", number(report, "cells"));
	if (number(report, "averageKeyLength"))
		printf(", on average a key of %s and a value of %s",
		       size(report, "averageKeyLength").text,
		       size(report, "averageValueLength").text);
	printf("\n  index     depth %lld, root entries %lld%s\n", number(report, "indexLevels"),
	       number(trailer, "rootIndexEntries"),
	       flag(report, "indexUsable") ? "" : "; of no use to the cache");
	printf("  offsets   load-on-open %lld, file info %lld, trailer %lld\n",
	       number(trailer, "loadOnOpenOffset"), number(trailer, "fileInfoOffset"),
	       number(trailer, "offset"));
	if (json_object_get(report, "verifiedBlocks"))
		printf("  verified  blocks with matching checksums %lld, problems %lld\n",
		       number(report, "verifiedBlocks"), number(report, "problemCount"));

	size_t position;
	json_t *problem;
	json_array_foreach (json_object_get(report, "problems"), position, problem)
		printf("  PROBLEM   %s\n", json_string_value(problem));
	putchar('\n');
	print_types(report);
}

static double waste_of(json_t *fit)
{
	return json_real_value(json_object_get(fit, "wastePercent"));
}

static void print_fit(const char *subject, json_t *fit)
{
	printf("  %s would waste %.1f%% of BucketCache", subject, waste_of(fit));
	if (number(fit, "blocksTooLarge"))
		printf("; blocks too large for any: %lld", number(fit, "blocksTooLarge"));
	puts(".");
}

static void print_totals(json_t *report)
{
	printf(": HFiles %lld, %s, cells %lld\n", number(report, "files"),
	       size(report, "bytes").text, number(report, "cells"));
	if (!number(report, "files"))
		return;
	print_types(report);
	print_fit("HBase's default bucket sizes", json_object_get(report, "defaultBuckets"));
}

static void print_better_buckets(json_t *usual, json_t *better)
{
	if (waste_of(better) > waste_of(usual) - worthwhile &&
	    number(better, "blocksTooLarge") >= number(usual, "blocksTooLarge"))
		return;
	print_fit("These sizes", better);
	fputs("    hbase.bucketcache.bucket.sizes", stdout);
	size_t position;
	json_t *slot;
	json_array_foreach (json_object_get(better, "sizes"), position, slot)
		printf("%c%lld", position ? ',' : '=', json_integer_value(slot));
	putchar('\n');
}

static void print_directory(json_t *report)
{
	size_t position;
	json_t *family;
	json_array_foreach (json_object_get(report, "families"), position, family) {
		printf("%s%s%s", text(family, "table"), *text(family, "family") ? " " : "",
		       text(family, "family"));
		print_totals(family);
		putchar('\n');
	}
	printf("All of %s", text(report, "path"));
	print_totals(report);
	print_better_buckets(json_object_get(report, "defaultBuckets"),
			     json_object_get(report, "betterBuckets"));
	if (number(report, "otherFiles"))
		printf("  Files that are not HFiles: %lld\n", number(report, "otherFiles"));
}

void hfc_print_report_text(json_t *report, const GArray *blocks)
{
	if (json_object_get(report, "families"))
		print_directory(report);
	else
		print_file(report);
	if (!blocks)
		return;

	printf("\n  %14s %10s  %s\n", "OFFSET", "SIZE", "TYPE");
	for (guint i = 0; i < blocks->len; i++) {
		const struct hfc_listed_block *block =
			&g_array_index(blocks, struct hfc_listed_block, i);
		printf("  %14" PRIu64 " %10u  %s\n", block->offset, block->size,
		       hfc_block_type_name(block->type));
	}
}
