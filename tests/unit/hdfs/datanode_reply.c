#include "tests/unit/hdfs/datanode_reply.h"

#include <sys/socket.h>
#include <unistd.h>

#include "core/base/protobuf.h"

static void put_status(GByteArray *reply, const struct reply_shape *shape, size_t start)
{
	g_autoptr(GByteArray) checksum = g_byte_array_new(), info = g_byte_array_new(),
			      status = g_byte_array_new();
	hfc_protobuf_put_number(checksum, 1, shape->checksum);
	hfc_protobuf_put_number(checksum, 2, shape->chunk_size);
	hfc_protobuf_put_bytes(info, 1, checksum->data, checksum->len);
	hfc_protobuf_put_number(info, 2, start);
	hfc_protobuf_put_number(status, 1, 0);
	hfc_protobuf_put_bytes(status, 4, info->data, info->len);
	hfc_put_delimited(reply, status->data, status->len);
}

static void put_packet(GByteArray *reply, const struct reply_shape *shape, const uint8_t *block,
		       size_t at, size_t length, size_t sequence)
{
	g_autoptr(GByteArray) header = g_byte_array_new();
	hfc_protobuf_put_number(header, 1, at);
	hfc_protobuf_put_number(header, 2, sequence);
	hfc_protobuf_put_number(header, 3, length == 0);
	hfc_protobuf_put_number(header, 4, length);

	size_t sums = shape->checksum ? hfc_checksums_size(length, shape->chunk_size) : 0;
	uint8_t lengths[6] = {[5] = header->len};
	hfc_store32(lengths, 4 + sums + length);
	g_byte_array_append(reply, lengths, sizeof(lengths));
	g_byte_array_append(reply, header->data, header->len);
	g_byte_array_set_size(reply, reply->len + sums);
	if (sums)
		hfc_checksums_write(shape->checksum, block + at, length, shape->chunk_size,
				    reply->data + reply->len - sums);
	g_byte_array_append(reply, block + at, length);
}

GByteArray *datanode_reply(const uint8_t *block, size_t block_size, const struct reply_shape *shape)
{
	size_t chunk = shape->chunk_size, at = shape->offset / chunk * chunk;
	size_t end = MIN((shape->offset + shape->length + chunk - 1) / chunk * chunk, block_size);
	GByteArray *reply = g_byte_array_new();
	put_status(reply, shape, at);
	for (size_t sequence = 0, length = 1; length; sequence++, at += length) {
		length = MIN(end - at, chunk * shape->chunks_per_packet);
		put_packet(reply, shape, block, at, length, sequence);
	}
	return reply;
}

struct peer {
	int fd;
	const GByteArray *reply;
	size_t piece;
};

static void *serve(void *context)
{
	const struct peer *peer = context;
	for (size_t at = 0; at < peer->reply->len; at += peer->piece)
		if (send(peer->fd, peer->reply->data + at, MIN(peer->piece, peer->reply->len - at),
			 MSG_NOSIGNAL) < 0)
			break;
	shutdown(peer->fd, SHUT_WR);
	return NULL;
}

int read_from_reply(const GByteArray *reply, size_t piece, uint8_t *bytes, size_t length,
		    uint64_t offset)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
		g_error("no socket pair");
	struct peer peer = {ends[1], reply, piece};
	bool fits = reply->len <= MIN(piece, 64 << 10); /* in the socket, with no one reading */
	GThread *thread = fits ? serve(&peer) : g_thread_new("peer", serve, &peer);

	g_autoptr(GByteArray) header = g_byte_array_new();
	struct hfc_hdfs_block block = {.header = header};
	struct hfc_hdfs_transfer *transfer = hfc_transfer_new(ends[0]);
	int err = hfc_transfer_read(
		transfer, &(struct hfc_block_read){&block, bytes, length, offset}, INT64_MAX);
	hfc_transfer_free(transfer);
	if (thread)
		g_thread_join(thread);
	close(ends[1]);
	return err;
}
