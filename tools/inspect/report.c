#include "tools/inspect/report.h"

#include "codecs/checksum.h"
#include "core/base/text.h"
#include "tools/inspect/buckets.h"

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, json_integer(MIN(number, INT64_MAX)));
}

static void set_text(json_t *object, const char *key, const char *bytes)
{
	g_autofree char *text = hfc_printable(bytes);
	json_object_set_new(object, key, json_string(text));
}

static json_t *report_sizes(const struct hfc_sizes *sizes)
{
	static const struct {
		const char *key;
		unsigned percent;
	} ranks[] = {{"min", 0}, {"p50", 50}, {"p90", 90}, {"p99", 99}, {"max", 100}};

	json_t *report = json_object();
	set_number(report, "count", sizes->count);
	set_number(report, "bytes", sizes->bytes);
	for (size_t i = 0; i < G_N_ELEMENTS(ranks); i++)
		set_number(report, ranks[i].key, hfc_sizes_percentile(sizes, ranks[i].percent));
	return report;
}

static void add_census(json_t *report, const struct hfc_census *census)
{
	set_number(report, "bytes", census->bytes);
	set_number(report, "cells", census->cells);
	json_t *types = json_object();
	for (int type = 0; type < HFC_BLOCK_TYPE_COUNT; type++)
		if (census->stored[type].count)
			json_object_set_new(types, hfc_block_type_name(type),
					    report_sizes(&census->stored[type]));
	json_object_set_new(report, "types", types);
	json_object_set_new(report, "unpackedData", report_sizes(&census->unpacked_data));
}

static json_t *report_trailer(const struct hfc_trailer *trailer)
{
	json_t *report = json_pack("{sI sI}", "firstDataOffset", (json_int_t)trailer->first_data,
				   "lastDataOffset", (json_int_t)trailer->last_data);
	set_number(report, "loadOnOpenOffset", trailer->load_on_open);
	set_number(report, "fileInfoOffset", trailer->file_info);
	set_number(report, "offset", trailer->offset);
	set_number(report, "rootIndexEntries", trailer->root_entries);
	set_number(report, "metaIndexEntries", trailer->meta_entries);
	set_number(report, "indexBytes", trailer->index_bytes);
	set_number(report, "uncompressedBytes", trailer->uncompressed_bytes);
	return report;
}

json_t *hfc_report_file(const char *path, const struct hfc_survey *survey, bool verified)
{
	static const char *const checksums[HFC_CHECKSUM_COUNT] = {"none", "CRC32", "CRC32C"};
	const struct hfc_trailer *trailer = &survey->trailer;

	json_t *report = json_object();
	set_text(report, "path", path);
	json_object_set_new(report, "version",
			    json_sprintf("%u.%u", trailer->major, trailer->minor));
	set_text(report, "codec", hfc_hfile_codec_name(trailer->codec));
	set_text(report, "checksum", checksums[survey->checksum_type]);
	json_object_set_new(report, "encrypted", json_boolean(trailer->encrypted));
	set_number(report, "indexLevels", trailer->index_levels);
	json_object_set_new(report, "indexUsable", json_boolean(survey->index_is_usable));
	set_number(report, "averageKeyLength", survey->facts.average_key);
	set_number(report, "averageValueLength", survey->facts.average_value);
	set_number(report, "bloomBytes", survey->facts.bloom_bytes);
	json_object_set_new(report, "fromCompaction", json_boolean(survey->facts.from_compaction));
	json_object_set_new(report, "trailer", report_trailer(trailer));
	add_census(report, &survey->census);

	if (verified)
		set_number(report, "verifiedBlocks", survey->verified);
	set_number(report, "problemCount", survey->problem_count);
	json_t *problems = json_array();
	for (guint i = 0; i < survey->problems->len; i++)
		json_array_append_new(problems, json_string(survey->problems->pdata[i]));
	json_object_set_new(report, "problems", problems);
	return report;
}

static json_t *report_fit(const struct hfc_slot_sizes *slots, const struct hfc_census *census)
{
	json_t *sizes = json_array();
	for (unsigned i = 0; i < slots->count; i++)
		json_array_append_new(sizes, json_integer(slots->sizes[i]));
	struct hfc_fit fit = hfc_slots_fit(slots, &census->unpacked_data);
	return json_pack("{so sf sI}", "sizes", sizes, "wastePercent", 100 * fit.waste,
			 "blocksTooLarge", (json_int_t)fit.too_large);
}

static void add_totals(json_t *report, const struct hfc_census *census)
{
	set_number(report, "files", census->files);
	add_census(report, census);
	json_object_set_new(report, "defaultBuckets", report_fit(&hfc_default_slots, census));
}

json_t *hfc_report_family(const char *table, const char *family, const struct hfc_census *census)
{
	json_t *report = json_object();
	set_text(report, "table", table);
	set_text(report, "family", family);
	add_totals(report, census);
	return report;
}

json_t *hfc_report_directory(const char *path, const struct hfc_census *total, json_t *families,
			     uint64_t other_files)
{
	json_t *report = json_object();
	set_text(report, "path", path);
	set_number(report, "otherFiles", other_files);
	add_totals(report, total);
	struct hfc_slot_sizes best = hfc_slots_best(&total->unpacked_data);
	json_object_set_new(report, "betterBuckets", report_fit(&best, total));
	json_object_set_new(report, "families", families);
	return report;
}
