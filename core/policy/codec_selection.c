/*
 * The model assumes Zipf's law with an exponent of 1, under which the hit ratio grows with the
 * logarithm of the number of cached blocks. A ratio r then avoids misses in proportion to ln(r),
 * and the best share for uncompressed copies is decompression time / miss time.
 */
#include "core/policy/codec_selection.h"

#include <glib.h>
#include <math.h>
#include <stdatomic.h>

#include "codecs/codec.h"
#include "core/base/clock.h"
#include "core/base/lock.h"

constexpr uint64_t INITIAL_SAMPLE_COUNT = 4;
constexpr uint64_t SAMPLING_PERIOD = 256;
constexpr size_t MAX_SAMPLE_LENGTH = 128 << 10;

/* The moving averages span about this many samples. */
constexpr uint64_t BLOCK_WINDOW = 8;
constexpr uint64_t MISS_WINDOW = 64;

/* A sample counts as at most this multiple of the mean, so that one stall changes little. */
constexpr double MAX_OUTLIER_FACTOR = 8;

/* For a family that has only been written. */
constexpr double DEFAULT_MISS_TIME = HFC_MILLISECOND;

/*
 * The misses avoided for each hit that is decompressed, per unit of ln(r). Uncompressed copies and
 * the reader's own cache serve most hits, and a miss also loads the origin.
 */
constexpr double MISSES_PER_DECOMPRESSION = 1.0 / 3;

/* Twice the saving below which the cache stores a single block uncompressed. */
constexpr double MIN_RATIO = 1.125;

constexpr double MIN_UNCOMPRESSED_SHARE = 0.001;
constexpr double MAX_UNCOMPRESSED_SHARE = 0.5;

constexpr enum hfc_codec CANDIDATES[] = {HFC_CODEC_LZ4, HFC_CODEC_ZSTD, HFC_CODEC_SPLIT_ZSTD};

struct hfc_codec_selection
hfc_compute_codec_selection(const struct hfc_codec_measurements *measurements)
{
	double miss_time = measurements->miss_time ?: DEFAULT_MISS_TIME, best_gain = 0;
	struct hfc_codec_selection selection = {.codec = HFC_CODEC_NONE};
	for (size_t i = 0; i < G_N_ELEMENTS(CANDIDATES); i++) {
		struct hfc_codec_measurement candidate = measurements->codecs[CANDIDATES[i]];
		double ratio = measurements->block_length / fmax(candidate.stored_length, 1);
		if (ratio < MIN_RATIO)
			continue;
		double gain = miss_time * MISSES_PER_DECOMPRESSION * log(ratio) -
			      candidate.decompression_time;
		if (gain <= best_gain)
			continue;
		best_gain = gain;
		selection.codec = CANDIDATES[i];
		selection.uncompressed_share =
			(float)CLAMP(candidate.decompression_time / miss_time,
				     MIN_UNCOMPRESSED_SHARE, MAX_UNCOMPRESSED_SHARE);
	}
	return selection;
}

/* `sample_count` includes `sample`. */
static void update_mean(double *mean, double sample, uint64_t sample_count, uint64_t window)
{
	*mean += (sample - *mean) / (double)MIN(sample_count, window);
}

static double limit_outlier(double value, double reference)
{
	return reference > 0 ? fmin(value, reference * MAX_OUTLIER_FACTOR) : value;
}

void hfc_record_miss_time(struct hfc_codec_selector *selector, int64_t nanoseconds)
{
	if (nanoseconds <= 0 || pthread_mutex_trylock(&selector->lock))
		return;
	double *mean = &selector->measurements.miss_time, sample = (double)nanoseconds;
	/* The first sample may be the outlier, as when its read had to open a connection. */
	if (selector->miss_sample_count < INITIAL_SAMPLE_COUNT)
		*mean = limit_outlier(*mean, sample);
	update_mean(mean, limit_outlier(sample, *mean), ++selector->miss_sample_count, MISS_WINDOW);
	selector->selection = hfc_compute_codec_selection(&selector->measurements);
	pthread_mutex_unlock(&selector->lock);
}

/* The time is the shorter of two runs, because the first may incur page faults. */
static struct hfc_codec_measurement measure_codec(enum hfc_codec codec, const uint8_t *bytes,
						  size_t length)
{
	size_t capacity = hfc_pack_bound(codec, length);
	g_autofree uint8_t *compressed = g_malloc(capacity + length);
	ssize_t stored_length = hfc_pack(codec, bytes, length, compressed, capacity);
	if (stored_length < 0 || (size_t)stored_length >= length)
		return (struct hfc_codec_measurement){.stored_length = (double)length};

	int64_t min_time = INT64_MAX;
	for (int run = 0; run < 2; run++) {
		int64_t start_time = hfc_clock(CLOCK_THREAD_CPUTIME_ID);
		hfc_unpack(codec, compressed, stored_length, compressed + capacity, length);
		int64_t elapsed_time = hfc_clock(CLOCK_THREAD_CPUTIME_ID) - start_time;
		min_time = MIN(min_time, elapsed_time);
	}
	return (struct hfc_codec_measurement){(double)stored_length, (double)min_time};
}

/* A long block is extrapolated from its start. */
static void sample_block(struct hfc_codec_selector *selector, const uint8_t *bytes, size_t length)
{
	size_t sample_length = MIN(length, MAX_SAMPLE_LENGTH);
	double scale = (double)length / (double)sample_length;
	struct hfc_codec_measurement samples[G_N_ELEMENTS(CANDIDATES)];
	for (size_t i = 0; i < G_N_ELEMENTS(CANDIDATES); i++)
		samples[i] = measure_codec(CANDIDATES[i], bytes, sample_length);

	HFC_LOCKED(&selector->lock);
	struct hfc_codec_measurements *means = &selector->measurements;
	uint64_t count = ++selector->block_sample_count;
	update_mean(&means->block_length, (double)length, count, BLOCK_WINDOW);
	for (size_t i = 0; i < G_N_ELEMENTS(CANDIDATES); i++) {
		struct hfc_codec_measurement *mean = &means->codecs[CANDIDATES[i]];
		update_mean(&mean->stored_length, samples[i].stored_length * scale, count,
			    BLOCK_WINDOW);
		update_mean(&mean->decompression_time,
			    limit_outlier(samples[i].decompression_time * scale,
					  mean->decompression_time),
			    count, BLOCK_WINDOW);
	}
	selector->selection = hfc_compute_codec_selection(means);
}

struct hfc_codec_selection hfc_select_codec(struct hfc_codec_selector *selector,
					    const uint8_t *bytes, size_t length)
{
	uint64_t block_index = selector->block_count++;
	if (block_index < INITIAL_SAMPLE_COUNT || block_index % SAMPLING_PERIOD == 0)
		sample_block(selector, bytes, length);
	return selector->selection;
}

struct hfc_codec_measurements hfc_get_codec_measurements(struct hfc_codec_selector *selector)
{
	HFC_LOCKED(&selector->lock);
	return selector->measurements;
}
