/* What inspect found. A report is JSON, and its text is printed from that, so the two agree. */
#pragma once

#include <jansson.h>

#include "tools/inspect/survey.h"

/* Without the list of blocks, which is printed straight from the survey as it may be huge. */
json_t *hfc_report_file(const char *path, const struct hfc_survey *survey, bool verified);

json_t *hfc_report_family(const char *table, const char *family, const struct hfc_census *census);

/* Takes `families`, an array of the above. */
json_t *hfc_report_directory(const char *path, const struct hfc_census *total, json_t *families,
			     uint64_t other_files);

/* `blocks` may be NULL. */
void hfc_print_report_json(json_t *report, const GArray *blocks);
void hfc_print_report_text(json_t *report, const GArray *blocks);
