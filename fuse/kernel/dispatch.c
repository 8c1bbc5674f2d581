#include "fuse/kernel/dispatch.h"

#include <errno.h>

#include "core/base/log.h"
#include "fuse/kernel/handshake.h"
#include "fuse/kernel/request_filter.h"

/* A reply with more parts is copied into one buffer. */
static constexpr int MAX_REPLY_PARTS = 256;
static constexpr size_t MIN_PAGE_SIZE = 4096;

static struct {
	const struct hfc_session_parameters *session;
	struct fuse_session *libfuse;
	int reply_fd;
} dispatcher;

void hfc_init_dispatch(const struct hfc_session_parameters *parameters,
		       struct fuse_session *libfuse, int reply_fd)
{
	dispatcher.session = parameters;
	dispatcher.libfuse = libfuse;
	dispatcher.reply_fd = reply_fd;
}

static void send_reply(const struct fuse_in_header *request, int err, const struct iovec *parts,
		       int part_count)
{
	struct fuse_out_header header = {
		.len = sizeof(header),
		.error = -hfc_to_kernel_errno(err),
		.unique = request->unique,
	};
	struct iovec message[1 + MAX_REPLY_PARTS];
	message[0] = (struct iovec){&header, sizeof(header)};
	for (int i = 0; i < part_count; i++) {
		message[1 + i] = parts[i];
		header.len += parts[i].iov_len;
	}
	/* ENOENT means that the kernel has aborted the request, and ENODEV that it unmounted. */
	if (writev(dispatcher.reply_fd, message, 1 + part_count) < 0 && errno != ENOENT &&
	    errno != ENODEV)
		hfc_log_limited(HFC_LOG_ERROR, "the kernel rejected a reply to opcode %u: %s",
				request->opcode, g_strerror(errno));
}

/*
 * A new worker has no page table entries for the cache. If it were killed while the kernel handled
 * a page fault for a reply, the read would fail instead of being resent.
 */
static void prefault_pages(const struct iovec *part)
{
	const volatile char *bytes = part->iov_base;
	for (size_t offset = 0; offset < part->iov_len;
	     offset += MIN_PAGE_SIZE - (uintptr_t)(bytes + offset) % MIN_PAGE_SIZE)
		(void)bytes[offset];
}

static void send_read_reply(void *request, const struct iovec *parts, int part_count)
{
	for (int i = 0; i < part_count; i++)
		prefault_pages(&parts[i]);
	if (part_count <= MAX_REPLY_PARTS) {
		send_reply(request, 0, parts, part_count);
		return;
	}
	g_autoptr(GByteArray) buffer = g_byte_array_new();
	for (int i = 0; i < part_count; i++)
		g_byte_array_append(buffer, parts[i].iov_base, parts[i].iov_len);
	send_reply(request, 0, &(struct iovec){buffer->data, buffer->len}, 1);
}

/* With a negative offset the kernel drops no pages. */
void hfc_expire_kernel_attributes(uint64_t node)
{
	fuse_lowlevel_notify_inval_inode(dispatcher.libfuse, node, -1, 0);
}

static void expire_attributes(void *request)
{
	hfc_expire_kernel_attributes(((const struct fuse_in_header *)request)->nodeid);
}

static void handle_read(struct fuse_in_header *request)
{
	const struct fuse_read_in *arguments = (const void *)(request + 1);
	struct hfc_read read = {
		.range = {arguments->offset, arguments->offset + arguments->size},
		.unpaged = arguments->flags & O_DIRECT,
		.deliver = send_read_reply,
		.expire_attributes = expire_attributes,
		.context = request,
	};
	int err = hfc_fs_read(dispatcher.session->fs, arguments->fh, &read);
	if (err)
		send_reply(request, err, nullptr, 0);
}

/* The previous worker died before it replied, and libfuse accepts only one INIT. */
static void handle_resent_init(const struct fuse_in_header *request)
{
	struct iovec reply = hfc_get_init_reply();
	send_reply(request, 0, &reply, 1);
}

void hfc_dispatch_request(struct fuse_in_header *request)
{
	hfc_set_current_request(request->unique);
	bool is_resent = hfc_is_request_resent();
	if (is_resent && (request->opcode == FUSE_OPEN || request->opcode == FUSE_CREATE))
		hfc_fs_undo_open(dispatcher.session->fs, hfc_get_request_id());

	int err = hfc_filter_request(dispatcher.session, request, is_resent);
	if (err) {
		send_reply(request, err, nullptr, 0);
		return;
	}
	switch (request->opcode) {
	case FUSE_READ:
		handle_read(request);
		break;
	case FUSE_INTERRUPT:
		hfc_record_interrupt(((const struct fuse_interrupt_in *)(request + 1))->unique);
		break;
	case FUSE_INIT:
		handle_resent_init(request);
		break;
	default:
		fuse_session_process_buf(dispatcher.libfuse,
					 &(struct fuse_buf){.size = request->len, .mem = request});
	}
}
