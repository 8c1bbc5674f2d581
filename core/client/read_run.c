#include "core/client/read_run.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/base/clock.h"
#include "core/client/read_ahead_model.h"

/* A scan alternates between the files of a store. */
constexpr unsigned RUNS_PER_THREAD = 8;

/* A reader reads the next block's header twice. */
constexpr uint64_t MAX_OVERLAP = 64;

/* A Get misses at the start of a run, so misses later in a run have a model of their own. */
enum miss_kind {
	FIRST_READ_MISS,
	LATER_READ_MISS,
	MISS_KIND_COUNT,
};

/* By family: a server has too many files for each to be sampled often. Families may collide. */
constexpr unsigned FAMILY_COUNT = 1024;
static struct hfc_read_ahead_model models[FAMILY_COUNT][MISS_KIND_COUNT];

struct read_run {
	uint64_t file_number;
	uint64_t last_use; /* the thread's `read_count` then */
	struct hfc_range last_read;
	enum miss_kind miss_kind; /* of the last read */

	struct hfc_range pending_miss; /* empty once it has been fetched */
	int64_t miss_time;
	bool is_fetch_planned;

	/* The run's first planned fetch of each kind. `model` is nullptr if there has been none. */
	struct length_sample {
		struct hfc_read_ahead_model *model;
		uint64_t start;
	} samples[MISS_KIND_COUNT];

	struct read_ahead_buffer {
		uint8_t *bytes; /* or nullptr */
		struct hfc_range range;
		struct hfc_read_ahead_model *model;
		uint64_t generation;
		unsigned served_count;
	} buffer;
};

static thread_local struct read_run runs[RUNS_PER_THREAD];
static thread_local uint64_t read_count;

/* A buffer of an earlier generation is invalid. */
static _Atomic uint64_t buffer_generation;

/* Its value is `runs` in each thread that has had a buffer. */
static pthread_key_t cleanup_key;
static bool has_cleanup_key;

/* Returns the least recently used run if `file` has none. */
static struct read_run *get_run(const struct hfc_file *file)
{
	struct read_run *oldest = runs;
	for (struct read_run *run = runs; run < runs + RUNS_PER_THREAD; run++) {
		if (run->file_number == file->number)
			return run;
		if (run->last_use < oldest->last_use)
			oldest = run;
	}
	return oldest;
}

static struct hfc_read_ahead_model *get_model(const struct hfc_file *file, enum miss_kind kind)
{
	return &models[file->family_slot % FAMILY_COUNT][kind];
}

static void release_buffer(struct read_ahead_buffer *buffer)
{
	if (!buffer->bytes)
		return;
	hfc_record_avoided_fetches(buffer->model, buffer->served_count);
	free(buffer->bytes);
	*buffer = (struct read_ahead_buffer){};
}

static void release_thread_buffers(void *thread_runs)
{
	for (unsigned i = 0; i < RUNS_PER_THREAD; i++)
		release_buffer(&((struct read_run *)thread_runs)[i].buffer);
}

[[gnu::constructor]] static void create_cleanup_key()
{
	has_cleanup_key = !pthread_key_create(&cleanup_key, release_thread_buffers);
}

static void record_length_sample(struct length_sample *sample, uint64_t end)
{
	if (!sample->model)
		return;
	hfc_record_remaining_length(sample->model, end - MIN(sample->start, end));
	sample->model = nullptr;
}

static void end_run(struct read_run *run)
{
	for (enum miss_kind kind = 0; kind < MISS_KIND_COUNT; kind++)
		record_length_sample(&run->samples[kind], run->last_read.end);
	release_buffer(&run->buffer);
	run->miss_kind = FIRST_READ_MISS;
}

void hfc_invalidate_read_ahead()
{
	buffer_generation++;
}

uint64_t hfc_advance_read_run(const struct hfc_file *file, struct hfc_range range)
{
	struct read_run *run = get_run(file);
	if (run->file_number != file->number) {
		end_run(run);
		*run = (struct read_run){
			.file_number = file->number, .last_use = ++read_count, .last_read = range};
		return 0;
	}
	run->last_use = ++read_count;
	struct hfc_range previous = run->last_read;
	/* A reader asks again for the part of a read that was not cached. */
	bool is_retry = range.end == previous.end && range.start >= previous.start;
	if (!is_retry && previous.end - range.start <= MAX_OVERLAP)
		run->miss_kind = LATER_READ_MISS;
	else if (!is_retry)
		end_run(run);
	run->last_read = range;
	run->pending_miss = (struct hfc_range){};
	return previous.end;
}

size_t hfc_serve_run_miss(const struct hfc_file *file, struct hfc_range range, void *buffer)
{
	struct read_run *run = get_run(file);
	struct read_ahead_buffer *ahead = &run->buffer;
	if (ahead->generation != buffer_generation)
		release_buffer(ahead);

	/* Fetching a prefix again would seek backward, which aborts an object store's request. */
	size_t length =
		range.start >= ahead->range.start ? hfc_range_overlap(ahead->range, range) : 0;
	if (length)
		memcpy(buffer, ahead->bytes + (range.start - ahead->range.start), length);
	if (length == hfc_range_length(range)) {
		ahead->served_count++;
		return length;
	}
	run->pending_miss = (struct hfc_range){range.start + length, range.end};
	run->miss_time = hfc_now();
	run->is_fetch_planned = false;
	return length;
}

size_t hfc_plan_read_ahead(const struct hfc_file *file, struct hfc_range range)
{
	struct read_run *run = get_run(file);
	if (run->file_number != file->number || !hfc_range_length(range) ||
	    run->pending_miss.start != range.start || run->pending_miss.end != range.end)
		return 0;
	run->is_fetch_planned = true;

	struct hfc_read_ahead_model *model = get_model(file, run->miss_kind);
	struct length_sample *sample = &run->samples[run->miss_kind];
	/* A long run does not wait for its end to count. */
	if (range.end - sample->start >= HFC_READ_AHEAD_MAX)
		record_length_sample(sample, range.end);
	if (!sample->model)
		*sample = (struct length_sample){model, range.end};

	size_t length = hfc_select_read_ahead_length(model, hfc_range_length(range));
	return MIN(length, file->attributes.size - range.end);
}

/* Without memory, the bytes are fetched again when they are read. */
static void fill_buffer(struct read_ahead_buffer *buffer, struct hfc_read_ahead_model *model,
			const uint8_t *bytes, struct hfc_range range)
{
	release_buffer(buffer);
	if (!has_cleanup_key || pthread_setspecific(cleanup_key, runs))
		return;
	uint8_t *copy = malloc(hfc_range_length(range));
	if (copy)
		*buffer = (struct read_ahead_buffer){memcpy(copy, bytes, hfc_range_length(range)),
						     range, model, buffer_generation, 0};
}

uint32_t hfc_complete_run_fetch(const struct hfc_file *file, const void *bytes,
				struct hfc_range *range)
{
	struct read_run *run = get_run(file);
	struct hfc_range miss = run->pending_miss;
	if (run->file_number != file->number || !hfc_range_overlap(miss, *range))
		return 0;
	run->pending_miss = (struct hfc_range){};

	int64_t fetch_time = hfc_now() - run->miss_time;
	if (run->is_fetch_planned) {
		struct hfc_read_ahead_model *model = get_model(file, run->miss_kind);
		bool is_extended = range->end > miss.end;
		hfc_record_fetch_time(model, is_extended, fetch_time);
		if (is_extended) {
			uint64_t start = MAX(range->start, miss.end - MIN(miss.end, MAX_OVERLAP));
			fill_buffer(&run->buffer, model,
				    (const uint8_t *)bytes + (start - range->start),
				    (struct hfc_range){
					    start, MIN(range->end, miss.end + HFC_READ_AHEAD_MAX)});
			range->end = miss.end;
		}
	}
	return MIN(fetch_time / HFC_MICROSECOND + 1, UINT32_MAX);
}
