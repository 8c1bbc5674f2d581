#include "core/client/rpc.h"

#include <poll.h>
#include <stdio.h>

#include "core/base/clock.h"
#include "core/client/runtime.h"
#include "core/protocol/descriptor_passing.h"

constexpr int64_t REPLY_TIMEOUT = 500 * HFC_MILLISECOND;

/* Any user can bind an abstract name. */
static bool is_expected_peer(int socket_fd, const struct hfc_endpoint *endpoint)
{
	struct ucred peer;
	return !getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) &&
	       peer.uid == endpoint->uid;
}

static int connect_to_address(int socket_fd, const struct sockaddr_un *address, socklen_t length)
{
	if (!connect(socket_fd, (const struct sockaddr *)address, length))
		return 0;
	return errno == EAGAIN ? -ETIMEDOUT : -errno;
}

/* A path that does not fit in sun_path is reached through a descriptor. */
static int connect_to_path(int socket_fd, const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	if (strlen(path) < sizeof(address.sun_path)) {
		memcpy(address.sun_path, path, strlen(path));
		return connect_to_address(socket_fd, &address, sizeof(address));
	}
	int path_fd = open(path, O_PATH | O_CLOEXEC);
	if (path_fd < 0)
		return -errno;
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/thread-self/fd/%d", path_fd);
	int err = connect_to_address(socket_fd, &address, sizeof(address));
	hfc_close_descriptor(path_fd);
	return err;
}

static int connect_to_endpoint(int socket_fd, const struct hfc_endpoint *endpoint)
{
	if (endpoint->path)
		return connect_to_path(socket_fd, endpoint->path);
	int err = connect_to_address(socket_fd, &endpoint->address, endpoint->address_length);
	return err ?: is_expected_peer(socket_fd, endpoint) ? 0 : -ECONNREFUSED;
}

bool hfc_has_listener(const struct hfc_endpoint *endpoint)
{
	HFC_DEFER_CANCELLATION;
	int socket_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (socket_fd < 0)
		return false;
	int err = connect_to_endpoint(socket_fd, endpoint);
	hfc_close_descriptor(socket_fd);
	return !err;
}

/* Returns the socket, or a negative errno. */
static int send_request(const struct hfc_endpoint *endpoint, const char *request)
{
	int socket_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (socket_fd < 0)
		return -errno;
	int err = connect_to_endpoint(socket_fd, endpoint);
	if (!err && send(socket_fd, request, strlen(request), MSG_NOSIGNAL) > 0)
		return socket_fd;
	hfc_close_descriptor(socket_fd);
	return err ?: -ECONNRESET;
}

bool hfc_wait_for_socket(int fd, short events, int64_t deadline)
{
	for (int64_t remaining; (remaining = deadline - hfc_now()) > 0;) {
		struct timespec timeout = hfc_timespec(remaining);
		if (ppoll(&(struct pollfd){.fd = fd, .events = events}, 1, &timeout, nullptr) > 0)
			return true;
	}
	return false;
}

static int receive_reply(int socket_fd, void *reply, size_t reply_size,
			 struct hfc_received_fds *received)
{
	auto message = hfc_receive_with_fds(socket_fd, &(struct iovec){reply, reply_size}, 1,
					    received->fds, HFC_REPLY_FDS_MAX);
	received->count = message.fd_count;
	if (message.length <= 0)
		return -ECONNRESET;
	if ((size_t)message.length != reply_size)
		return -EACCES;
	return message.flags & MSG_CTRUNC ? -EMFILE : 0;
}

int hfc_call_daemon(const struct hfc_endpoint *endpoint, const char *request, void *reply,
		    size_t reply_size, struct hfc_received_fds *received)
{
	*received = (struct hfc_received_fds){};
	HFC_DEFER_CANCELLATION;
	int socket_fd = send_request(endpoint, request), err = socket_fd;
	if (socket_fd >= 0) {
		err = hfc_wait_for_socket(socket_fd, POLLIN, hfc_now() + REPLY_TIMEOUT)
			      ? receive_reply(socket_fd, reply, reply_size, received)
			      : -ETIMEDOUT;
		hfc_close_descriptor(socket_fd);
	}
	return err;
}

void hfc_close_received_fds(const struct hfc_received_fds *received)
{
	for (unsigned i = 0; i < received->count; i++)
		hfc_close_descriptor(received->fds[i]);
}

void hfc_notify_daemon(const struct hfc_endpoint *endpoint, const char *request)
{
	HFC_DEFER_CANCELLATION;
	int socket_fd = send_request(endpoint, request);
	if (socket_fd >= 0)
		hfc_close_descriptor(socket_fd);
}
