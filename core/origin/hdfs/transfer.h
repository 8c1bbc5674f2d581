/* OP_READ_BLOCK, of the DataNodes' transfer protocol, on one connection. */
#pragma once

#include "core/origin/hdfs/replies.h"

struct hfc_hdfs_transfer;

/* Takes over a connected socket. */
struct hfc_hdfs_transfer *hfc_transfer_new(int fd);
void hfc_transfer_free(struct hfc_hdfs_transfer *transfer);

struct hfc_block_read {
	const struct hfc_hdfs_block *block;
	uint8_t *bytes;
	size_t length;	 /* not zero */
	uint64_t offset; /* within the block */
};

/*
 * Fills all of the range with verified bytes. After any failure the connection is of no more use:
 *   -ECONNRESET   it ended before the first byte of the reply
 *   -EPIPE        it ended later
 *   -ETIMEDOUT    the deadline passed
 *   -EPROTO       the reply made no sense
 *   -EKEYEXPIRED  the block's token was refused
 *   -ENOENT       the DataNode cannot serve this replica
 *   -EBADMSG      a checksum did not match
 */
int hfc_transfer_read(struct hfc_hdfs_transfer *transfer, const struct hfc_block_read *read,
		      int64_t deadline);
