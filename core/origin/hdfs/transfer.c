/*
 * A reply is a status, then packets: a header, a checksum for each chunk, and the chunks. It is
 * widened to whole chunks, so the first and last are verified in our buffer. Those between them go
 * from the socket straight to the caller, unless they arrived together with a header.
 */
#include "core/origin/hdfs/transfer.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "codecs/checksum.h"
#include "core/base/clock.h"
#include "core/base/protobuf.h"

enum {
	PROTOCOL_VERSION = 28,
	OP_READ_BLOCK = 81,
	STATUS_SUCCESS = 0,
	STATUS_BAD_TOKEN = 5,

	BUFFER_SIZE = 72 << 10, /* also the limit on a message or a chunk */
	MOST_PACKET_BYTES = 16 << 20,
	/* Up to here, copying a reply out of the buffer is cheaper than one more system call. */
	SMALL_READ = 68 << 10,
	/* The next packet's header and checksums, and little of its data. */
	LOOK_AHEAD = 1 << 10,
	MOST_AWAITED = 256 << 10,
	LONGEST_WAIT_MS = 100, /* then the deadline is checked, and whatever has come is taken */
};

struct hfc_hdfs_transfer {
	int fd;
	GByteArray *request, *sums;
	size_t start, end; /* what is unread in the buffer */

	/* The read in progress. */
	const struct hfc_block_read *read;
	int64_t deadline;
	size_t received;
	enum hfc_checksum checksum;
	uint64_t chunk_size, position;

	uint8_t buffer[BUFFER_SIZE];
};

struct hfc_hdfs_transfer *hfc_transfer_new(int fd)
{
	struct hfc_hdfs_transfer *transfer = g_new(struct hfc_hdfs_transfer, 1);
	transfer->fd = fd;
	transfer->request = g_byte_array_new();
	transfer->sums = g_byte_array_new();
	return transfer;
}

void hfc_transfer_free(struct hfc_hdfs_transfer *transfer)
{
	close(transfer->fd);
	g_byte_array_unref(transfer->request);
	g_byte_array_unref(transfer->sums);
	g_free(transfer);
}

static int send_request(struct hfc_hdfs_transfer *transfer)
{
	const struct hfc_block_read *read = transfer->read;
	GByteArray *message = g_byte_array_set_size(transfer->sums, 0);
	hfc_protobuf_put_bytes(message, 1, read->block->header->data, read->block->header->len);
	hfc_protobuf_put_number(message, 2, read->offset);
	hfc_protobuf_put_number(message, 3, read->length);

	/*
	 * The DataNode wants a status from us after its last packet, and only checks that there is
	 * one. Sent now, it saves a system call here and a wake-up there.
	 */
	static const uint8_t opening[] = {0, PROTOCOL_VERSION, OP_READ_BLOCK};
	static const uint8_t status[] = {1 << 3, STATUS_SUCCESS};
	GByteArray *request = g_byte_array_set_size(transfer->request, 0);
	g_byte_array_append(request, opening, sizeof(opening));
	hfc_put_delimited(request, message->data, message->len);
	hfc_put_delimited(request, status, sizeof(status));
	ssize_t sent = send(transfer->fd, request->data, request->len, MSG_NOSIGNAL);
	return sent == (ssize_t)request->len ? 0 : -ECONNRESET;
}

/*
 * A DataNode writes even a small reply in eight pieces, and to be woken for each costs both sides
 * more than the bytes do. So the wait is for as much as a good reply must still bring. A refusal is
 * shorter, but the DataNode hangs up after it.
 */
static void await_bytes(const struct hfc_hdfs_transfer *transfer)
{
	size_t length = transfer->read->length;
	int due = CLAMP(length - MIN(length, transfer->received), 1, MOST_AWAITED);
	setsockopt(transfer->fd, SOL_SOCKET, SO_RCVLOWAT, &due, sizeof(due));
	poll(&(struct pollfd){.fd = transfer->fd, .events = POLLIN}, 1, LONGEST_WAIT_MS);
}

/* Returns how many bytes came, which is never 0. */
static ssize_t receive(struct hfc_hdfs_transfer *transfer, struct iovec *parts, size_t count)
{
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
	for (; hfc_now_coarse() < transfer->deadline; await_bytes(transfer)) {
		ssize_t got = recvmsg(transfer->fd, &message, MSG_DONTWAIT);
		if (got > 0) {
			transfer->received += got;
			return got;
		}
		if (got == 0 || errno != EAGAIN)
			return transfer->received ? -EPIPE : -ECONNRESET;
	}
	return -ETIMEDOUT;
}

/* Takes the next `length` bytes, which stay in the buffer until it is next used. */
static int take(struct hfc_hdfs_transfer *transfer, uint64_t length, struct hfc_bytes *bytes)
{
	if (length > BUFFER_SIZE)
		return -EPROTO;
	while (transfer->end - transfer->start < length) {
		transfer->end -= transfer->start;
		memmove(transfer->buffer, transfer->buffer + transfer->start, transfer->end);
		transfer->start = 0;

		size_t limit =
			transfer->read->length <= SMALL_READ ? BUFFER_SIZE : length + LOOK_AHEAD;
		struct iovec room = {transfer->buffer + transfer->end,
				     MIN(limit, BUFFER_SIZE) - transfer->end};
		ssize_t got = receive(transfer, &room, 1);
		if (got < 0)
			return got;
		transfer->end += got;
	}
	*bytes = hfc_bytes_of(transfer->buffer + transfer->start, length);
	transfer->start += length;
	return 0;
}

static int take_into(struct hfc_hdfs_transfer *transfer, uint8_t *to, size_t length)
{
	size_t done = MIN(length, transfer->end - transfer->start);
	memcpy(to, transfer->buffer + transfer->start, done);
	transfer->start += done;
	while (done < length) {
		struct iovec parts[] = {{to + done, length - done}, {transfer->buffer, LOOK_AHEAD}};
		ssize_t got = receive(transfer, parts, G_N_ELEMENTS(parts));
		if (got < 0)
			return got;
		done += got;
		transfer->start = 0;
		transfer->end = done > length ? done - length : 0;
	}
	return 0;
}

static int take_delimited(struct hfc_hdfs_transfer *transfer, struct hfc_bytes *message)
{
	/* Three bytes of a varint can say more than the buffer holds. */
	uint64_t length = 0;
	for (int shift = 0; shift < 21; shift += 7) {
		struct hfc_bytes byte;
		int err = take(transfer, 1, &byte);
		if (err)
			return err;
		length |= (uint64_t)(*byte.at & 0x7f) << shift;
		if (*byte.at < 0x80)
			return take(transfer, length, message);
	}
	return -EPROTO;
}

/* Field `number` of a message; all zero if it has none. */
static struct hfc_field field_of(struct hfc_bytes message, uint32_t number)
{
	struct hfc_field field;
	while (hfc_protobuf_next(&message, &field))
		if (field.number == number)
			return field;
	return (struct hfc_field){0};
}

static int take_status(struct hfc_hdfs_transfer *transfer)
{
	struct hfc_bytes message;
	int err = take_delimited(transfer, &message);
	if (err)
		return err;
	struct hfc_field status = field_of(message, 1);
	if (!status.number)
		return -EPROTO;
	if (status.value != STATUS_SUCCESS)
		return status.value == STATUS_BAD_TOKEN ? -EKEYEXPIRED : -ENOENT;

	struct hfc_bytes info = field_of(message, 4).bytes, checksum = field_of(info, 1).bytes;
	struct hfc_field type = field_of(checksum, 1);
	transfer->chunk_size = field_of(checksum, 2).value;
	transfer->position = field_of(info, 2).value;
	uint64_t offset = transfer->read->offset;
	if (!type.number || type.value >= HFC_CHECKSUM_COUNT ||
	    transfer->chunk_size > BUFFER_SIZE || transfer->position > offset ||
	    offset - transfer->position >= transfer->chunk_size)
		return -EPROTO;
	transfer->checksum = type.value;
	return 0;
}

static size_t sums_size(const struct hfc_hdfs_transfer *transfer, size_t length)
{
	return transfer->checksum ? hfc_checksums_size(length, transfer->chunk_size) : 0;
}

/*
 * Takes one chunk that the caller wants only part of, or as many as it wants whole, out of the
 * `left` bytes of a packet. Returns how many bytes that was.
 */
static ssize_t take_chunks(struct hfc_hdfs_transfer *transfer, size_t left, const uint8_t *sums)
{
	const struct hfc_block_read *read = transfer->read;
	uint64_t at = transfer->position, end = read->offset + read->length;
	if (at >= end)
		return -EPROTO;

	size_t length = left <= end - at ? left : end - at - (end - at) % transfer->chunk_size;
	struct hfc_bytes chunks;
	if (at >= read->offset && length) {
		chunks = hfc_bytes_of(read->bytes + (at - read->offset), length);
		int err = take_into(transfer, read->bytes + (at - read->offset), length);
		if (err)
			return err;
	} else {
		length = MIN(left, transfer->chunk_size);
		int err = take(transfer, length, &chunks);
		if (err)
			return err;
		uint64_t from = MAX(at, read->offset), to = MIN(at + length, end);
		if (from < to)
			memcpy(read->bytes + (from - read->offset), chunks.at + (from - at),
			       to - from);
	}

	if (transfer->checksum &&
	    !hfc_checksums_match(transfer->checksum, chunks.at, length, transfer->chunk_size, sums))
		return -EBADMSG;
	transfer->position += length;
	return length;
}

/* Returns how much data follows, which is none in the last packet. */
static ssize_t take_packet_header(struct hfc_hdfs_transfer *transfer, uint64_t sequence)
{
	struct hfc_bytes lengths, header;
	int err = take(transfer, sizeof(uint32_t) + sizeof(uint16_t), &lengths);
	if (err)
		return err;
	uint32_t payload = hfc_take32(&lengths);
	err = take(transfer, lengths.at[0] << 8 | lengths.at[1], &header);
	if (err)
		return err;

	uint64_t length = field_of(header, 4).value;
	bool last = field_of(header, 3).value;
	if (payload > MOST_PACKET_BYTES || length > payload || last != (length == 0) ||
	    payload != sizeof(payload) + sums_size(transfer, length) + length ||
	    field_of(header, 2).value != sequence ||
	    (!last && field_of(header, 1).value != transfer->position))
		return -EPROTO;
	return length;
}

static int take_packet_body(struct hfc_hdfs_transfer *transfer, size_t length)
{
	/* One byte more, so that there is an array to point into even with no checksums. */
	size_t size = sums_size(transfer, length);
	uint8_t *sums = g_byte_array_set_size(transfer->sums, size + 1)->data;
	int err = take_into(transfer, sums, size);
	for (size_t done = 0; !err && done < length;) {
		ssize_t taken =
			take_chunks(transfer, length - done, sums + sums_size(transfer, done));
		if (taken < 0)
			return taken;
		done += taken;
	}
	return err;
}

int hfc_transfer_read(struct hfc_hdfs_transfer *transfer, const struct hfc_block_read *read,
		      int64_t deadline)
{
	transfer->read = read;
	transfer->deadline = deadline;
	transfer->received = 0;
	transfer->start = transfer->end = 0;
	int err = send_request(transfer);
	if (!err)
		err = take_status(transfer);

	for (uint64_t sequence = 0; !err; sequence++) {
		ssize_t length = take_packet_header(transfer, sequence);
		if (length < 0)
			return length;
		if (length == 0) {
			bool whole = transfer->position >= read->offset + read->length;
			return whole && transfer->start == transfer->end ? 0 : -EPROTO;
		}
		err = take_packet_body(transfer, length);
	}
	return err;
}
