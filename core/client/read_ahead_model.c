#include "core/client/read_ahead_model.h"

#include <sys/param.h>

/* In reads. Gets stay below it, although one in a few continues into the next block. */
constexpr float MIN_REMAINING_READS = 0.35F;

/* Below this, the saved time does not justify the origin's extra bytes. */
constexpr float MIN_AVOIDED_FETCHES = 0.15F;

/*
 * One decision in this many is inverted, so that both kinds of fetch stay measured.
 * The first this many decisions extend the fetch, to get the first measurements.
 */
constexpr uint32_t PROBE_INTERVAL = 32;

/* The moving averages span about this many samples. */
constexpr float LENGTH_WINDOW = 64;
constexpr float COUNT_WINDOW = 24;
constexpr float COST_WINDOW = 8;

/* A ratio of times counts as at most this multiple of the mean, so one stall changes little. */
constexpr float MAX_OUTLIER_FACTOR = 2;

static void update_mean(_Atomic float *mean, float sample, float window)
{
	float previous = *mean;
	*mean = previous + (sample - previous) / window;
}

size_t hfc_select_read_ahead_length(struct hfc_read_ahead_model *model, size_t read_length)
{
	float remaining_reads = model->remaining_length / (float)read_length;
	if (remaining_reads < MIN_REMAINING_READS || read_length > HFC_READ_AHEAD_MAX)
		return 0;
	uint64_t decision_index = model->decision_count++;
	bool is_worthwhile =
		decision_index < PROBE_INTERVAL ||
		model->avoided_fetch_count > MAX(model->extension_cost, MIN_AVOIDED_FETCHES);
	bool is_probe = decision_index % PROBE_INTERVAL == PROBE_INTERVAL / 2;
	if (is_worthwhile == is_probe)
		return 0;

	/* Twice the mean covers most runs. Blocks differ in size, and only whole ones help. */
	size_t read_count = (size_t)(2 * remaining_reads) + 1;
	return MIN(read_count * read_length + read_length / 4, HFC_READ_AHEAD_MAX);
}

void hfc_record_remaining_length(struct hfc_read_ahead_model *model, uint64_t length)
{
	update_mean(&model->remaining_length, (float)MIN(length, HFC_READ_AHEAD_MAX),
		    LENGTH_WINDOW);
}

void hfc_record_fetch_time(struct hfc_read_ahead_model *model, bool is_extended,
			   int64_t nanoseconds)
{
	/* Only consecutive fetches are compared, because the origin's latency drifts. */
	float time = (float)MAX(nanoseconds, 1), previous_time = model->last_fetch_time;
	if (is_extended != model->was_last_extended && previous_time > 0) {
		float ratio = is_extended ? time / previous_time : previous_time / time;
		float max_ratio = MAX_OUTLIER_FACTOR * (1 + model->extension_cost);
		update_mean(&model->extension_cost, MIN(ratio, max_ratio) - 1, COST_WINDOW);
	}
	model->last_fetch_time = time;
	model->was_last_extended = is_extended;
}

void hfc_record_avoided_fetches(struct hfc_read_ahead_model *model, unsigned count)
{
	update_mean(&model->avoided_fetch_count, (float)count, COUNT_WINDOW);
}
