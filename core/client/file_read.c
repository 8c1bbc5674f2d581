/* The functions of hfcache.h that read and evict cached ranges. */
#include <errno.h>
#include <sys/param.h>

#include "core/client/file_open.h"
#include "core/client/read.h"
#include "core/client/read_run.h"

/* With any of these hints, a hit is not counted and changes no access state. */
constexpr unsigned NO_ACCESS_HINTS = HFC_HINT_PREFETCH | HFC_HINT_COMPACTION;

/* The state of one call. `length` ends within the file. */
struct file_read {
	struct hfc_file *file;
	char *buffer;
	size_t length;
	uint64_t offset;
	unsigned hints;

	uint64_t content;
	size_t copied_length;
	uint64_t previous_end; /* where the stream was before the bytes that are not copied yet */
	struct hfc_session_read session_read;
};

static void advance_read(struct file_read *read, size_t length)
{
	read->copied_length += length;
	if (length)
		read->previous_end = read->offset + read->copied_length;
}

[[gnu::always_inline]] static inline void copy_from_shared_memory(struct file_read *read)
{
	struct hfc_file *file = read->file;
	read->content = atomic_load_explicit(&file->content, memory_order_relaxed);
	struct hfc_reader_slot *slot =
		read->content ? hfc_occupy_reader_slot(file->client) : nullptr;
	if (!slot)
		return;
	struct hfc_attachment *attachment = file->client->attachment;
	if (attachment && !hfc_view_is_abandoned(&attachment->mapping.view)) {
		struct hfc_read copy = {
			.file.connection = &attachment->connection,
			.file.family_slot =
				atomic_load_explicit(&file->family_slot, memory_order_relaxed),
			.previous_end = &(uint64_t){read->previous_end},
			.is_caching = !(read->hints & HFC_HINT_NO_CACHE_BLOCKS),
			.is_prefetch = read->hints & NO_ACCESS_HINTS,
			.session_read = &read->session_read,
			.mapping = &attachment->mapping,
			.content = read->content,
			.file_size = file->attributes.size,
		};
		size_t done = read->copied_length;
		advance_read(read, hfc_copy_cached_range(&copy, read->buffer + done,
							 read->length - done, read->offset + done)
					   .length);
		if (read->copied_length == read->length && !copy.is_prefetch)
			atomic_store_explicit(&slot->hit_count, slot->hit_count + 1,
					      memory_order_relaxed);
	}
	hfc_vacate_reader_slot(slot);
}

static uint32_t get_request_flags(unsigned hints)
{
	return (hints & HFC_HINT_NO_CACHE_BLOCKS ? HFC_READ_NOT_CACHING : 0) |
	       (hints & NO_ACCESS_HINTS ? HFC_READ_NO_ACCESS : 0);
}

/* Returns whether the bytes that follow may be cached too. */
static bool copy_from_daemon(struct file_read *read, struct hfc_client_session *session)
{
	uint64_t start = read->offset + read->copied_length;
	size_t length = MIN(read->length - read->copied_length, HFC_SESSION_PAYLOAD_MAX);
	struct hfc_session_call call = {
		.request = {.type = HFC_REQUEST_READ,
			    .flags = get_request_flags(read->hints),
			    .content = read->content,
			    .previous_end = read->previous_end,
			    .range = {start, start + length}},
		.reply_buffer = {read->buffer + read->copied_length, length},
	};
	if (hfc_call_session(session, &call, hfc_get_call_deadline(&read->session_read.deadline))) {
		memset(call.reply_buffer.iov_base, 0, call.reply_length);
		return false;
	}
	advance_read(read, call.reply_length);
	if (read->copied_length == read->length && !(read->hints & HFC_HINT_PREFETCH))
		read->file->client->daemon_hit_count++;
	return call.reply_length == length;
}

static void request_promotion(const struct file_read *read, struct hfc_client_session *session)
{
	struct hfc_ring_record record = {.type = HFC_RECORD_PROMOTE,
					 .id = read->content,
					 .offset = read->session_read.promotion_offset};
	/* A dropped sample needs no handling. */
	(void)hfc_push_ring_record(session->ring, &record, nullptr);
}

/* Does what needs a session, after a miss or a sampled hit. */
[[gnu::noinline]] static void complete_read(struct file_read *read)
{
	HFC_SESSION_REFERENCE session = hfc_acquire_client_session(read->file->client);
	if (!session || read->file->is_written)
		return;
	struct hfc_session_read *session_read = &read->session_read;
	if (read->copied_length < read->length) {
		hfc_update_registration(read->file, session, &session_read->deadline);
		if (read->file->content != read->content) {
			*session_read =
				(struct hfc_session_read){.deadline = session_read->deadline};
			copy_from_shared_memory(read);
		}
	}
	while (session_read->needs_daemon && copy_from_daemon(read, session) &&
	       read->copied_length < read->length) {
		session_read->needs_daemon = false;
		copy_from_shared_memory(read);
	}
	if (session_read->should_promote && !read->hints)
		request_promotion(read, session);
}

/* Bytes that were read ahead extend the prefix, but count as a miss and are admitted as one. */
[[gnu::noinline]] static void handle_miss(struct file_read *read)
{
	struct hfc_range missing = {read->offset + read->copied_length,
				    read->offset + read->length};
	char *destination = read->buffer + read->copied_length;
	if (!(read->hints & HFC_HINT_PREFETCH))
		read->file->client->miss_count++;
	size_t length = hfc_serve_run_miss(read->file, missing, destination);
	if (length)
		hfc_submit_range(read->file, destination, length, missing.start, read->hints);
	read->copied_length += length;
}

size_t hfc_read_cached_range(struct hfc_file *file, void *buffer, size_t length, uint64_t offset,
			     unsigned hints)
{
	if (offset >= file->attributes.size)
		return 0;
	length = MIN(length, file->attributes.size - offset);
	struct file_read read = {
		.file = file,
		.buffer = buffer,
		.length = length,
		.offset = offset,
		.hints = hints,
		.previous_end =
			hfc_advance_read_run(file, (struct hfc_range){offset, offset + length}),
	};
	copy_from_shared_memory(&read);
	if (read.copied_length < read.length || read.session_read.should_promote)
		complete_read(&read);
	if (read.copied_length < read.length)
		handle_miss(&read);
	return read.copied_length;
}

size_t hfc_get_read_ahead_length(struct hfc_file *file, size_t length, uint64_t offset)
{
	if (file->state != HFC_REGISTRATION_COMPLETE || offset >= file->attributes.size)
		return 0;
	length = MIN(length, file->attributes.size - offset);
	return hfc_plan_read_ahead(file, (struct hfc_range){offset, offset + length});
}

int hfc_evict_range(struct hfc_file *file, uint64_t offset, uint64_t length)
{
	uint64_t size = file->attributes.size, content = file->content;
	hfc_invalidate_read_ahead();
	if (!content || offset >= size || !length)
		return 0;
	struct hfc_session_call call = {
		.request = {.type = HFC_REQUEST_EVICT,
			    .content = content,
			    .range = {offset, offset + MIN(length, size - offset)}}};
	HFC_SESSION_REFERENCE session = hfc_acquire_client_session(file->client);
	int err = session ? hfc_send_session_report(session, &call) : -ENOTCONN;
	if (err) {
		/* The range may still be cached, so this handle misses until it is opened again. */
		file->content = 0;
		file->state = HFC_REGISTRATION_PENDING;
	}
	return err;
}
