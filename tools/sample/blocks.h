/* Appends blocks to a file: header, packed payload and checksums. */
#pragma once

#include <glib.h>

#include "codecs/checksum.h"
#include "core/hfile/hfile.h"
#include "tools/sample/sample.h"

/* A block that has been written, and the first row beneath it. */
struct hfc_written_block {
	uint64_t offset;
	uint32_t size;
	uint64_t row;
};

struct hfc_block_writer {
	FILE *out;
	enum hfc_hfile_codec codec;
	enum hfc_checksum checksum;
	int err; /* the first, after which nothing is written */
	uint64_t offset, uncompressed_bytes;
	int64_t previous[HFC_BLOCK_TYPE_COUNT]; /* the last block of each type, or -1 */
	GByteArray *block;
};

void hfc_block_writer_init(struct hfc_block_writer *writer, const struct hfc_recipe *recipe,
			   FILE *out);
void hfc_block_writer_clear(struct hfc_block_writer *writer);

struct hfc_written_block hfc_write_block(struct hfc_block_writer *writer, enum hfc_block_type type,
					 const uint8_t *payload, size_t length);

/* A data block whose payload is a hole after its first `head` bytes. */
struct hfc_written_block hfc_write_hollow_block(struct hfc_block_writer *writer,
						const uint8_t *payload, size_t head, size_t length);

void hfc_write_bytes(struct hfc_block_writer *writer, const uint8_t *bytes, size_t length);
