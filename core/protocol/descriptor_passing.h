/* Unix socket messages that carry descriptors. Both calls retry after EINTR. Needs only libc. */
#pragma once

#include <sys/socket.h>

/*
 * Sends `parts` and duplicates of at most HFC_REPLY_FDS_MAX `fds` in one message. `flags` are those
 * of sendmsg(), and always include MSG_NOSIGNAL. Returns 0 or a negative errno.
 */
int hfc_send_with_fds(int socket_fd, struct iovec *parts, size_t part_count, const int *fds,
		      unsigned fd_count, int flags);

struct hfc_received_message {
	ssize_t length; /* or a negative errno */
	unsigned fd_count;
	int flags; /* MSG_TRUNC and MSG_CTRUNC */
};

/* `max_fd_count` is at most HFC_REPLY_FDS_MAX. The kernel closes any further descriptors. */
struct hfc_received_message hfc_receive_with_fds(int socket_fd, struct iovec *parts,
						 size_t part_count, int *fds,
						 unsigned max_fd_count);
