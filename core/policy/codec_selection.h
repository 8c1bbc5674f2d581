/*
 * Selects the codec of a column family whose COMPRESS setting is `auto`. It weighs the misses that
 * a codec's compression ratio would avoid against the CPU time of decompression. Thread-safe.
 */
#pragma once

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#include "codecs/codec_id.h"

/* Times are in nanoseconds. Each field is the mean of recent samples. */
struct hfc_codec_measurements {
	double miss_time; /* of a reader's request to the origin; 0 if there has been none */
	double block_length;
	struct hfc_codec_measurement {
		double stored_length, decompression_time;
	} codecs[HFC_CODEC_COUNT]; /* all but NONE and SNAPPY are measured */
};

struct hfc_codec_selection {
	enum hfc_codec codec;
	/* The fraction of a full cache that is best spent on uncompressed copies of hot blocks. */
	float uncompressed_share;
};

/* Initially zero-filled. */
struct hfc_codec_selector {
	pthread_mutex_t lock; /* guards `measurements` and the sample counts */
	struct hfc_codec_measurements measurements;
	uint64_t miss_sample_count, block_sample_count;
	_Atomic uint64_t block_count;
	_Atomic struct hfc_codec_selection selection;
};

/* The cost model, which depends on `measurements` alone. */
struct hfc_codec_selection
hfc_compute_codec_selection(const struct hfc_codec_measurements *measurements);

/* Adds the duration of one random read of the origin. It never blocks. */
void hfc_record_miss_time(struct hfc_codec_selector *selector, int64_t nanoseconds);

/* Returns the selection for a data block. A sample of the calls compress `bytes` on trial. */
struct hfc_codec_selection hfc_select_codec(struct hfc_codec_selector *selector,
					    const uint8_t *bytes, size_t length);

struct hfc_codec_measurements hfc_get_codec_measurements(struct hfc_codec_selector *selector);
