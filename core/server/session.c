#include "core/server/session.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/base/memory.h"
#include "core/protocol/descriptor_passing.h"
#include "core/server/client_report.h"
#include "core/server/open_files.h"
#include "core/server/requests.h"
#include "core/server/ring_reader.h"

/* While records keep arriving the consumer polls, so that a miss costs its client no system call.
 */
constexpr int64_t RING_POLL_INTERVAL = HFC_MILLISECOND;
constexpr unsigned EMPTY_POLLS_BEFORE_IDLE = 20;
constexpr int64_t RING_IDLE_TIMEOUT = 500 * HFC_MILLISECOND;

/* Each holds a descriptor. Beyond this number a request runs on the session's own thread. */
constexpr int QUEUED_REQUESTS_MAX = 128;

struct queued_request {
	struct hfc_session *session; /* a reference */
	int reply_fd;
	size_t length;
	uint8_t datagram[];
};

struct hfc_session *hfc_create_session(struct hfc_server *server, pid_t client_pid, bool may_insert,
				       int client_fds[HFC_SESSION_FD_COUNT])
{
	int ring_fd = -1, channel_fds[2];
	struct hfc_insert_ring *ring = hfc_memory_take_up(&ring_fd, "ring", sizeof(*ring));
	if (!ring || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel_fds)) {
		int err = ring ? errno : ENOMEM;
		if (ring)
			munmap(ring, sizeof(*ring));
		if (ring_fd >= 0)
			close(ring_fd);
		errno = err;
		return nullptr;
	}
	madvise(ring, sizeof(*ring), MADV_DONTDUMP);
	client_fds[HFC_SESSION_FD_CHANNEL] = channel_fds[1];
	client_fds[HFC_SESSION_FD_RING] = ring_fd;

	struct hfc_session *session = g_new(struct hfc_session, 1);
	*session = (struct hfc_session){
		.server = server,
		.reference_count = 1,
		.link.data = session,
		.client_pid = client_pid,
		.started_at = hfc_now(),
		.may_insert = may_insert,
		.channel_fd = channel_fds[0],
		.ring = ring,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	hfc_init_open_files(session);
	HFC_LOCKED(&server->lock);
	session->number = ++server->last_session_number;
	g_queue_push_tail_link(&server->sessions, &session->link);
	return session;
}

static struct hfc_session *ref_session(struct hfc_session *session)
{
	session->reference_count++;
	return session;
}

void hfc_unref_session(struct hfc_session *session)
{
	if (--session->reference_count)
		return;
	{
		HFC_LOCKED(&session->server->lock);
		g_queue_unlink(&session->server->sessions, &session->link);
	}
	hfc_clear_open_files(session);
	munmap(session->ring, sizeof(*session->ring));
	close(session->channel_fd);
	pthread_mutex_destroy(&session->lock);
	g_free(session->client_name);
	g_free(session->root);
	g_free(session);
}

void hfc_close_session(struct hfc_session *session)
{
	session->is_closed = true;
	shutdown(session->channel_fd, SHUT_RDWR);
	hfc_wake_ring_consumer(session->ring);
}

/* Closes `reply_fd`, which is -1 if the client expects no reply. */
static void serve_request(struct hfc_session *session, const uint8_t *datagram, size_t length,
			  int reply_fd)
{
	struct hfc_response response;
	hfc_execute_session_request(session, datagram, length, &response);
	struct iovec parts[] = {{&response.reply, sizeof(response.reply)},
				{response.payload, response.payload_length}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = G_N_ELEMENTS(parts)};
	bool was_delivered =
		reply_fd >= 0 && sendmsg(reply_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
	if (reply_fd >= 0)
		close(reply_fd);
	hfc_complete_response(session, &response, was_delivered);
}

static void serve_queued_request(void *argument)
{
	g_autofree struct queued_request *request = argument;
	serve_request(request->session, request->datagram, request->length, request->reply_fd);
	hfc_unref_session(request->session);
}

static void queue_request(struct hfc_session *session, const uint8_t *datagram, size_t length,
			  int reply_fd)
{
	struct queued_request *request = g_malloc(sizeof(*request) + length);
	*request = (struct queued_request){ref_session(session), reply_fd, length};
	memcpy(request->datagram, datagram, length);
	hfc_pool_submit(session->server->request_pool, serve_queued_request, request);
}

/* Returns the datagram's length, which is 0 at the end of the session. */
static size_t receive_request(int channel_fd, struct iovec buffer, int *reply_fd)
{
	*reply_fd = -1;
	auto message = hfc_receive_with_fds(channel_fd, &buffer, 1, reply_fd, 1);
	return message.length < 0 || message.flags & MSG_TRUNC ? 0 : message.length;
}

static void run_request_loop(void *argument)
{
	struct hfc_session *session = argument;
	g_autofree uint8_t *datagram = g_malloc(HFC_REQUEST_SIZE_MAX);
	struct iovec buffer = {datagram, HFC_REQUEST_SIZE_MAX};
	int reply_fd;
	for (size_t length; (length = receive_request(session->channel_fd, buffer, &reply_fd));) {
		if (hfc_is_request_slow(datagram, length) &&
		    session->reference_count < QUEUED_REQUESTS_MAX)
			queue_request(session, datagram, length, reply_fd);
		else
			serve_request(session, datagram, length, reply_fd);
	}
	if (reply_fd >= 0)
		close(reply_fd);
	hfc_close_session(session);
	hfc_unref_session(session);
}

/* After the end of the session, one more pass admits what a client submitted before it exited. */
static void run_ring_loop(void *argument)
{
	struct hfc_session *session = argument;
	hfc_read_client_name(session);
	struct hfc_ring_reader *reader = hfc_create_ring_reader(session);
	unsigned empty_poll_count = EMPTY_POLLS_BEFORE_IDLE;
	for (bool is_last_pass = false; !is_last_pass;) {
		is_last_pass = session->is_closed;
		int record_count = hfc_execute_ring_records(reader);
		if (record_count < 0) {
			hfc_log_limited(HFC_LOG_WARNING,
					"ending a client's session: its insert ring is damaged");
			hfc_close_session(session);
			break;
		}
		empty_poll_count = record_count ? 0 : empty_poll_count + 1;
		if (session->is_closed || record_count == HFC_RING_SLOTS)
			continue;
		if (empty_poll_count < EMPTY_POLLS_BEFORE_IDLE)
			hfc_sleep(RING_POLL_INTERVAL);
		else
			hfc_wait_for_next_record(reader, RING_IDLE_TIMEOUT);
	}
	hfc_free_ring_reader(reader);
	hfc_unref_session(session);
}

void hfc_start_session_threads(struct hfc_session *session)
{
	hfc_pool_submit(session->server->thread_pool, run_request_loop, ref_session(session));
	hfc_pool_submit(session->server->thread_pool, run_ring_loop, ref_session(session));
}
