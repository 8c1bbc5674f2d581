#include "core/client/file_open.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "core/hfile/hfile.h"

constexpr int64_t MIN_RETRY_INTERVAL = 10 * HFC_MILLISECOND;
constexpr int64_t MAX_RETRY_INTERVAL = HFC_SECOND;

int hfc_allocate_client_file(struct hfc_client *client, const char *path, struct hfc_file **file)
{
	int err = client && file ? hfc_check_session_path(path) : -EINVAL;
	if (err)
		return err;
	size_t path_size = strlen(path) + 1, alignment = alignof(struct hfc_file);
	struct hfc_file *created =
		aligned_alloc(alignment, roundup(sizeof(*created) + path_size, alignment));
	if (!created)
		return -ENOMEM;
	static _Atomic uint64_t file_count;
	*created = (struct hfc_file){.client = client, .number = ++file_count};
	memcpy(created->path, path, path_size);
	*file = created;
	return 0;
}

static size_t get_tail_length(const struct hfc_file *file)
{
	return MIN(file->attributes.size, HFC_TAIL_SIZE);
}

static enum hfc_registration_state classify_reply(int err, uint32_t flags, bool can_use_tail)
{
	if (err == -ENODATA || (!err && flags & HFC_REPLY_NEEDS_TAIL))
		return can_use_tail ? HFC_REGISTRATION_NEEDS_TAIL : HFC_REGISTRATION_PENDING;
	if (err == -ENOEXEC || err == -EPERM || err == -ESTALE || err == -EINVAL)
		return HFC_REGISTRATION_REJECTED;
	return err ? HFC_REGISTRATION_PENDING : HFC_REGISTRATION_COMPLETE;
}

static void store_content(struct hfc_file *file, struct hfc_client_session *session,
			  const struct hfc_reply *reply)
{
	if (file->open_content)
		hfc_push_release_record(session, HFC_RECORD_CLOSE, file->open_content);
	file->open_content = reply->content;
	file->family_slot = reply->family_slot % HFC_FAMILY_SLOTS;
	file->path_hash = reply->path_hash;
	file->content = reply->content;
	file->was_registered = true;
	if (reply->flags & HFC_REPLY_SHOULD_PREFETCH)
		file->should_prefetch = true;
}

/* The caller has set `is_opening`. `tail` has get_tail_length() bytes, or is nullptr. */
static int send_open_request(struct hfc_file *file, struct hfc_client_session *session,
			     const void *tail, int64_t deadline)
{
	bool may_insert = hfc_may_session_insert(session);
	if (file->session_number != session->number) {
		file->open_content = 0;
		file->retry_interval = 0;
	}
	struct hfc_session_call call = {
		.request = {.type = HFC_REQUEST_OPEN,
			    .flags = (file->has_tail_hash ? HFC_OPEN_HAS_TAIL_HASH : 0) |
				     (file->was_registered ? HFC_OPEN_AGAIN : 0),
			    .file = file->attributes,
			    .tail_hash = file->tail_hash},
		.path = file->path,
		.payload = {(void *)tail, tail && may_insert ? get_tail_length(file) : 0},
	};
	uint32_t stale_count = session->ring->stale_count;
	int err = hfc_call_session(session, &call, deadline);
	if (!err && !call.reply.content)
		err = -EBADMSG;
	if (!err)
		store_content(file, session, &call.reply);

	file->state =
		classify_reply(err, call.reply.flags, may_insert ? !tail : !file->has_tail_hash);
	file->stale_count = stale_count;
	file->retry_interval =
		MIN(2 * file->retry_interval ?: MIN_RETRY_INTERVAL, MAX_RETRY_INTERVAL);
	file->next_open_time = hfc_now() + file->retry_interval;
	file->session_number = session->number;
	return err;
}

static bool is_open_due(const struct hfc_file *file, const struct hfc_client_session *session)
{
	if (session->is_stalled || hfc_is_session_commit_pending(session, file->attributes.size))
		return false;
	if (file->session_number != session->number)
		return file->session_number < session->number;
	enum hfc_registration_state state = file->state;
	if (state == HFC_REGISTRATION_REJECTED ||
	    (state == HFC_REGISTRATION_COMPLETE && file->stale_count == session->ring->stale_count))
		return false;
	return hfc_now() >= file->next_open_time;
}

enum hfc_registration_state hfc_update_registration(struct hfc_file *file,
						    struct hfc_client_session *session,
						    int64_t *deadline)
{
	if (is_open_due(file, session) && !atomic_flag_test_and_set(&file->is_opening)) {
		if (is_open_due(file, session))
			send_open_request(file, session, nullptr, hfc_get_call_deadline(deadline));
		atomic_flag_clear(&file->is_opening);
	}
	return file->session_number == session->number ? file->state : HFC_REGISTRATION_PENDING;
}

int hfc_open_file(struct hfc_client *client, const struct hfc_file_description *description,
		  struct hfc_file **file)
{
	int err = description ? hfc_allocate_client_file(client, description->path, file) : -EINVAL;
	if (err)
		return err;
	(*file)->attributes = hfc_make_file_attributes(description);
	HFC_SESSION_REFERENCE session = hfc_acquire_client_session(client);
	if (session)
		hfc_update_registration(*file, session, &(int64_t){});
	return 0;
}

void hfc_close_file(struct hfc_file *file)
{
	if (!file)
		return;
	HFC_SESSION_REFERENCE session = hfc_acquire_client_session(file->client);
	if (session && session->number == file->session_number) {
		if (file->is_written)
			hfc_push_release_record(session, HFC_RECORD_ABORT, file->number);
		else if (file->open_content)
			hfc_push_release_record(session, HFC_RECORD_CLOSE, file->open_content);
	}
	free(file->write.backlog);
	free(file);
}

size_t hfc_get_required_tail_length(struct hfc_file *file)
{
	HFC_SESSION_REFERENCE session = hfc_acquire_client_session(file->client);
	if (!session || session->is_stalled || file->is_written)
		return 0;
	enum hfc_registration_state state = hfc_update_registration(file, session, &(int64_t){});
	return state == HFC_REGISTRATION_NEEDS_TAIL ? get_tail_length(file) : 0;
}

static int register_tail(struct hfc_file *file, struct hfc_client_session *session,
			 const void *tail)
{
	size_t length = get_tail_length(file);
	file->tail_hash = XXH3_64bits(tail, length);
	file->has_tail_hash = true;
	if (!session || session->number < file->session_number)
		return -ENOTCONN;
	int err = send_open_request(file, session, tail, hfc_now() + HFC_CALL_TIMEOUT);
	if (err || !hfc_may_session_insert(session))
		return err;
	struct hfc_ring_record record = {.type = HFC_RECORD_RANGE,
					 .flags = HFC_RECORD_IS_TAIL,
					 .length = length,
					 .id = file->open_content,
					 .offset = file->attributes.size - length,
					 .path_hash = file->path_hash};
	return hfc_push_ring_record(session->ring, &record, tail) ? 0 : -ENOBUFS;
}

int hfc_submit_tail(struct hfc_file *file, const void *bytes, size_t length)
{
	if (file->is_written || !bytes || length < get_tail_length(file))
		return -EINVAL;
	if (atomic_flag_test_and_set(&file->is_opening))
		return -EBUSY;
	HFC_SESSION_REFERENCE session = hfc_acquire_client_session(file->client);
	int err =
		register_tail(file, session, (const char *)bytes + length - get_tail_length(file));
	atomic_flag_clear(&file->is_opening);
	return err;
}

bool hfc_take_prefetch_request(struct hfc_file *file)
{
	/* The request stays pending until the daemon would accept the ranges. */
	return file->should_prefetch && file->state == HFC_REGISTRATION_COMPLETE &&
	       atomic_exchange(&file->should_prefetch, false);
}

int hfc_check_prefetch(struct hfc_file *file)
{
	HFC_SESSION_REFERENCE session = hfc_acquire_client_session(file->client);
	struct hfc_session_call call = {
		.request = {.type = HFC_REQUEST_CHECK_PREFETCH, .content = file->content}};
	if (!session || session->is_stalled)
		return -ENOTCONN;
	return hfc_call_session(session, &call, hfc_get_call_deadline(&(int64_t){}));
}
