/* The one table of metrics, which stats, /jmx, /metrics and the manual all read. */
#pragma once

#include "core/stats/snapshot.h"

enum hfc_metric_type {
	HFC_METRIC_COUNTER, /* only grows while the mount lasts */
	HFC_METRIC_GAUGE,
	HFC_METRIC_TEXT,
};

struct hfc_metric {
	const char *name; /* in JSON and JMX: HBase's, wherever it has one */
	const char *help;
	enum hfc_metric_type type;
	json_t *(*read)(const struct hfc_snapshot *snapshot, const struct hfc_metric *metric);
	/*
	 * Its name in Prometheus, after "hfcache_"; "" for one made from `name`. NULL if it is a
	 * sum or a ratio of other series there.
	 */
	const char *series;
	/* What `read` selects. Of the last four, each is a set of bits, and none stands for all. */
	size_t index;
	unsigned results, modes, tiers, types;
};

extern const struct hfc_metric hfc_metrics[];
extern const size_t hfc_metric_count;

/* The whole name in Prometheus, to free with g_free(); or NULL. */
char *hfc_metric_series(const struct hfc_metric *metric);

/* Whether it is an amount of bytes. */
bool hfc_metric_is_bytes(const struct hfc_metric *metric);

/* "single", "multi", "memory" */
const char *hfc_priority_name(enum hfc_priority priority);

uint64_t hfc_latency_count(const struct hfc_latency *latency);

/* In microseconds, interpolated within a bucket; 0 if there were no reads. */
double hfc_latency_quantile(const struct hfc_latency *latency, double quantile);

/* Leaves the reads since `earlier`. */
void hfc_latency_subtract(struct hfc_latency *latency, const struct hfc_latency *earlier);

/* All hits, or all misses. */
uint64_t hfc_lookups_total(const struct hfc_snapshot *snapshot, bool hit);
