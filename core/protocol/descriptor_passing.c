#include "core/protocol/descriptor_passing.h"

#include <errno.h>
#include <unistd.h>

#include "core/protocol/messages.h"

union control_buffer {
	char bytes[CMSG_SPACE(HFC_REPLY_FDS_MAX * sizeof(int))];
	struct cmsghdr header;
};

int hfc_send_with_fds(int socket_fd, struct iovec *parts, size_t part_count, const int *fds,
		      unsigned fd_count, int flags)
{
	if (fd_count > HFC_REPLY_FDS_MAX)
		return -EINVAL;
	union control_buffer control = {};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = part_count};
	if (fd_count) {
		size_t size = fd_count * sizeof(int);
		control.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
		memcpy(CMSG_DATA(&control.header), fds, size);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(size);
	}
	ssize_t length = TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, flags | MSG_NOSIGNAL));
	return length < 0 ? -errno : 0;
}

struct hfc_received_message hfc_receive_with_fds(int socket_fd, struct iovec *parts,
						 size_t part_count, int *fds, unsigned max_fd_count)
{
	/* Not CMSG_SPACE(), whose padding would admit one more descriptor. */
	union control_buffer control;
	struct msghdr message = {.msg_iov = parts,
				 .msg_iovlen = part_count,
				 .msg_control = &control,
				 .msg_controllen = CMSG_LEN(max_fd_count * sizeof(int))};
	ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC));
	if (length < 0)
		return (struct hfc_received_message){.length = -errno};

	struct hfc_received_message received = {.length = length, .flags = message.msg_flags};
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
	if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
		received.fd_count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(fds, CMSG_DATA(header), received.fd_count * sizeof(int));
	}
	return received;
}
