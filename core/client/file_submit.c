/* The functions of hfcache.h that pass fetched bytes to the insert ring. */
#include <errno.h>
#include <sys/param.h>

#include "core/client/file_write.h"
#include "core/client/read_run.h"

constexpr uint64_t SCAN_THRESHOLD = 4 << 20;

/* A reader reads the next block's header twice. A long run also survives hits between its misses.
 */
constexpr uint64_t MIN_SEEK_TOLERANCE = 64;
constexpr uint64_t LONG_RUN_LENGTH = 256 << 10;

/* Returns the length of the sequential run that precedes `range`. */
static uint64_t extend_sequential_run(struct hfc_file *file, struct hfc_range range)
{
	uint64_t previous_end = atomic_load_explicit(&file->submitted_end, memory_order_relaxed);
	uint64_t run_length = atomic_load_explicit(&file->sequential_length, memory_order_relaxed);
	uint64_t tolerance = run_length >= LONG_RUN_LENGTH ? LONG_RUN_LENGTH : MIN_SEEK_TOLERANCE;
	if (MAX(range.start, previous_end) - MIN(range.start, previous_end) > tolerance)
		run_length = 0;
	atomic_store_explicit(&file->submitted_end, range.end, memory_order_relaxed);
	atomic_store_explicit(&file->sequential_length, run_length + hfc_range_length(range),
			      memory_order_relaxed);
	return run_length;
}

static uint16_t get_range_flags(struct hfc_file *file, struct hfc_range range, unsigned hints)
{
	uint16_t flags = hints & HFC_HINT_NO_CACHE_BLOCKS ? HFC_RECORD_SKIPS_DATA : 0;
	if (hints & HFC_HINT_PREFETCH)
		return flags | HFC_RECORD_IS_PREFETCH;
	bool is_scan =
		extend_sequential_run(file, range) >= SCAN_THRESHOLD || hints & HFC_HINT_SCAN;
	return is_scan ? flags | HFC_RECORD_IS_SCAN : flags;
}

/* Pushes copies of `record` that hold `length` bytes from its offset on. */
static int push_range_records(struct hfc_client_session *session, struct hfc_ring_record record,
			      const char *bytes, size_t length)
{
	for (size_t done = 0; done < length;
	     done += record.length, record.offset += record.length) {
		record.length = MIN(length - done, HFC_RECORD_PAYLOAD_MAX);
		if (!hfc_push_ring_record(session->ring, &record, bytes + done))
			return -ENOBUFS;
	}
	return 0;
}

static int request_fetch(struct hfc_file *file, struct hfc_client_session *session,
			 struct hfc_range range, unsigned hints)
{
	/* The daemon would admit the data blocks. */
	if (hints & HFC_HINT_NO_CACHE_BLOCKS)
		return -ENOTCONN;
	struct hfc_ring_record record = {.type = HFC_RECORD_FETCH,
					 .length = strlen(file->path),
					 .id = hfc_range_length(range),
					 .offset = range.start};
	return hfc_push_ring_record(session->ring, &record, file->path) ? 0 : -ENOBUFS;
}

static int submit_fetched_range(struct hfc_file *file, struct hfc_client_session *session,
				const void *bytes, struct hfc_range range, unsigned hints,
				uint32_t miss_microseconds)
{
	enum hfc_registration_state state = hfc_update_registration(file, session, &(int64_t){});
	if (state != HFC_REGISTRATION_REJECTED && !hfc_may_session_insert(session))
		return request_fetch(file, session, range, hints);
	if (state != HFC_REGISTRATION_COMPLETE)
		return -ENOTCONN;
	struct hfc_ring_record record = {.type = HFC_RECORD_RANGE,
					 .flags = get_range_flags(file, range, hints),
					 .id = file->content,
					 .offset = range.start,
					 .path_hash = file->path_hash};
	/* A sequential reader's bytes come from its stream's buffer, not from a request each. */
	if (!(record.flags & HFC_RECORD_IS_SCAN) &&
	    file->sequential_length == hfc_range_length(range))
		record.miss_microseconds = miss_microseconds;
	return push_range_records(session, record, bytes, hfc_range_length(range));
}

int hfc_submit_range(struct hfc_file *file, const void *bytes, size_t length, uint64_t offset,
		     unsigned hints)
{
	uint64_t size_limit = file->is_written ? INT64_MAX : file->attributes.size;
	if (offset > size_limit || length > size_limit - offset || (length && !bytes))
		return -EINVAL;
	struct hfc_range range = {offset, offset + length};
	uint32_t miss_microseconds = hfc_complete_run_fetch(file, bytes, &range);
	if (!length || (hints & HFC_HINT_COMPACTION && !file->is_written))
		return 0;
	HFC_SESSION_REFERENCE session = hfc_acquire_client_session(file->client);
	if (!session)
		return -ENOTCONN;
	return file->is_written ? hfc_submit_written_range(file, session, bytes, range)
				: submit_fetched_range(file, session, bytes, range, hints,
						       miss_microseconds);
}
