#include "core/client/client_session.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "core/client/runtime.h"
#include "core/protocol/descriptor_passing.h"

constexpr int ERRNO_MAX = 4095;
constexpr int64_t PUSH_RETRY_INTERVAL = 200 * HFC_MICROSECOND;

static const char session_request[] = "session 1\n";
static_assert(HFC_SESSION_VERSION == 1, "session_request must name HFC_SESSION_VERSION");

static int request_session_fds(struct hfc_endpoint *endpoint, struct hfc_received_fds *received)
{
	struct hfc_attach_reply reply;
	int err = hfc_call_daemon(endpoint, session_request, &reply, sizeof(reply), received);
	if (err)
		return err;
	if (!reply.granted)
		return -EPERM;
	/* A daemon that does not know the request replies with JSON, and no descriptors. */
	endpoint->instance_id = reply.mount_id;
	return received->count == HFC_SESSION_FD_COUNT ? 0 : -EPROTO;
}

static int initialize_session(struct hfc_client_session *session, const int *fds)
{
	void *ring = nullptr;
	int err = hfc_map_sealed_memfd(fds[HFC_SESSION_FD_RING], sizeof(*session->ring), &ring);
	if (err)
		return err;
	session->ring = ring;
	session->channel_fd = fcntl(fds[HFC_SESSION_FD_CHANNEL], F_DUPFD_CLOEXEC, 0);
	return session->channel_fd < 0 ? -errno : 0;
}

static void free_session(struct hfc_client_session *session)
{
	if (session->channel_fd >= 0)
		hfc_close_descriptor(session->channel_fd);
	if (session->ring)
		munmap(session->ring, sizeof(*session->ring));
	free(session);
}

int hfc_create_client_session(struct hfc_endpoint *endpoint, int wake_fd,
			      struct hfc_client_session **session)
{
	struct hfc_client_session *created = malloc(sizeof(*created));
	if (!created)
		return -ENOMEM;
	*created = (struct hfc_client_session){
		.reference_count = 1, .channel_fd = -1, .wake_fd = wake_fd};
	struct hfc_received_fds received;
	int err = request_session_fds(endpoint, &received)
			  ?: initialize_session(created, received.fds);
	hfc_close_received_fds(&received);
	if (err)
		free_session(created);
	else
		*session = created;
	return err;
}

void hfc_release_client_session(struct hfc_client_session *const *session)
{
	if (*session && !--(*session)->reference_count)
		free_session(*session);
}

void hfc_shut_down_client_session(struct hfc_client_session *session)
{
	shutdown(session->channel_fd, SHUT_RDWR);
}

/* Passes `reply_fd`, unless it is negative. */
static int send_request(const struct hfc_client_session *session, struct hfc_session_call *call,
			int reply_fd, int64_t deadline)
{
	struct hfc_request *request = &call->request;
	request->path_length = call->path ? strlen(call->path) : 0;
	request->target_path_length = call->target_path ? strlen(call->target_path) : 0;
	struct iovec parts[] = {{request, sizeof(*request)},
				{(char *)call->path, request->path_length},
				{(char *)call->target_path, request->target_path_length},
				call->payload};
	for (int err;
	     (err = hfc_send_with_fds(session->channel_fd, parts, sizeof(parts) / sizeof(*parts),
				      &reply_fd, reply_fd >= 0, MSG_DONTWAIT));) {
		if (err != -EAGAIN)
			return err == -EPIPE || err == -ECONNRESET ? -ENOTCONN : err;
		if (!hfc_wait_for_socket(session->channel_fd, POLLOUT, deadline))
			return -ETIMEDOUT;
	}
	return 0;
}

static int receive_reply(int fd, struct hfc_session_call *call, int64_t deadline)
{
	/* After the shutdown, either the reply is queued or the daemon sees its send fail. */
	bool has_timed_out = !hfc_wait_for_socket(fd, POLLIN, deadline);
	if (has_timed_out)
		shutdown(fd, SHUT_RD);

	struct iovec parts[] = {{&call->reply, sizeof(call->reply)}, call->reply_buffer};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
	ssize_t length = recvmsg(fd, &message, MSG_DONTWAIT);
	if (length < (ssize_t)sizeof(call->reply))
		return has_timed_out ? -ETIMEDOUT : -ENOTCONN;

	size_t payload_length = length - sizeof(call->reply);
	if (message.msg_flags & MSG_TRUNC || call->reply.error > 0 ||
	    call->reply.error < -ERRNO_MAX) {
		if (payload_length)
			memset(call->reply_buffer.iov_base, 0, payload_length);
		return -EBADMSG;
	}
	call->reply_length = payload_length;
	return call->reply.error;
}

int hfc_exchange_session_messages(struct hfc_client_session *session, struct hfc_session_call *call,
				  int64_t deadline)
{
	HFC_DEFER_CANCELLATION;
	call->reply_length = 0;
	int fds[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return -errno;
	int err = send_request(session, call, fds[1], deadline);
	hfc_close_descriptor(fds[1]);
	if (!err)
		err = receive_reply(fds[0], call, deadline);
	hfc_close_descriptor(fds[0]);
	return err;
}

static void mark_session_stalled(struct hfc_client_session *session)
{
	HFC_DEFER_CANCELLATION;
	if (!atomic_exchange(&session->is_stalled, true))
		eventfd_write(session->wake_fd, 1);
}

int hfc_call_session(struct hfc_client_session *session, struct hfc_session_call *call,
		     int64_t deadline)
{
	if (session->is_stalled)
		return -ENOTCONN;
	int64_t start_time = hfc_now();
	if (start_time >= deadline)
		return -ETIMEDOUT;
	int err = hfc_exchange_session_messages(session, call, deadline);
	if (err == -ETIMEDOUT && hfc_is_timeout_significant(start_time, deadline))
		mark_session_stalled(session);
	return err;
}

int hfc_send_session_report(struct hfc_client_session *session, struct hfc_session_call *call)
{
	if (!session->is_stalled)
		return hfc_call_session(session, call, hfc_now() + HFC_CALL_TIMEOUT);
	HFC_DEFER_CANCELLATION;
	return send_request(session, call, -1, 0) ?: -ETIMEDOUT;
}

int hfc_flush_session_ring(struct hfc_client_session *session, int64_t deadline)
{
	HFC_DEFER_CANCELLATION;
	uint32_t processed_count = session->ring->processed_count;
	if (hfc_wait_for_ring(session->ring, session->is_stalled ? 0 : deadline))
		return 0;
	/* A daemon that made progress is only behind. */
	if (session->ring->processed_count == processed_count)
		mark_session_stalled(session);
	return -ETIMEDOUT;
}

int hfc_wait_for_session_commit(struct hfc_client_session *session, uint64_t file_size,
				int64_t deadline)
{
	struct hfc_ring_position end = atomic_load(&session->ring->reserved);
	int err = hfc_flush_session_ring(session, deadline);
	if (err) {
		session->late_commit.record_count = end.record_count;
		session->late_commit.expiry_time = hfc_now() + HFC_COMMIT_DELAY_MAX;
		session->late_commit.file_size = file_size;
	}
	return err;
}

bool hfc_is_session_commit_pending(const struct hfc_client_session *session, uint64_t file_size)
{
	return session->late_commit.file_size == file_size &&
	       (int32_t)(session->late_commit.record_count - session->ring->processed_count) > 0 &&
	       hfc_now() < session->late_commit.expiry_time;
}

bool hfc_retry_session_record(struct hfc_client_session *session,
			      const struct hfc_ring_record *record, const void *payload,
			      bool leaves_reserve, int64_t deadline)
{
	HFC_DEFER_CANCELLATION;
	int64_t start_time = hfc_now();
	uint32_t processed_count = session->ring->processed_count;
	while (!session->is_stalled && hfc_now() < deadline) {
		hfc_sleep(PUSH_RETRY_INTERVAL);
		if (hfc_try_push_ring_record(session->ring, record, payload, leaves_reserve))
			return true;
	}
	if (session->ring->processed_count == processed_count &&
	    hfc_is_timeout_significant(start_time, deadline))
		mark_session_stalled(session);
	return false;
}

void hfc_push_release_record(struct hfc_client_session *session, enum hfc_record_type type,
			     uint64_t id)
{
	if (!hfc_push_ring_record(session->ring, &(struct hfc_ring_record){.type = type, .id = id},
				  nullptr))
		hfc_shut_down_client_session(session);
}

int hfc_check_session_path(const char *path)
{
	if (!path)
		return -EINVAL;
	return strlen(path) > HFC_SESSION_PATH_MAX ? -ENAMETOOLONG : 0;
}
