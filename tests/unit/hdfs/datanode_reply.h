/* A DataNode's side of a read, for the unit tests and the fuzzer. */
#pragma once

#include "codecs/checksum.h"
#include "core/origin/hdfs/transfer.h"

struct reply_shape {
	enum hfc_checksum checksum;
	size_t chunk_size, chunks_per_packet;
	size_t offset, length; /* as asked for */
};

/* What a DataNode sends of a block that holds these bytes. */
GByteArray *datanode_reply(const uint8_t *block, size_t block_size,
			   const struct reply_shape *shape);

/* Reads from a peer that sends `reply` in pieces of at most `piece` bytes, then hangs up. */
int read_from_reply(const GByteArray *reply, size_t piece, uint8_t *bytes, size_t length,
		    uint64_t offset);
