#include "tools/sample/blocks.h"

#include <errno.h>
#include <string.h>

#include "core/hfile/encoding.h"

enum {
	CHECKSUM_RUN = 16 << 10
};

void hfc_block_writer_init(struct hfc_block_writer *writer, const struct hfc_recipe *recipe,
			   FILE *out)
{
	*writer = (struct hfc_block_writer){
		.out = out,
		.codec = recipe->codec,
		.checksum = recipe->values == HFC_SAMPLE_HOLES ? HFC_CHECKSUM_NONE
							       : HFC_CHECKSUM_CRC32C,
		.block = g_byte_array_new(),
	};
	for (int type = 0; type < HFC_BLOCK_TYPE_COUNT; type++)
		writer->previous[type] = -1;
}

void hfc_block_writer_clear(struct hfc_block_writer *writer)
{
	g_byte_array_unref(writer->block);
}

void hfc_write_bytes(struct hfc_block_writer *writer, const uint8_t *bytes, size_t length)
{
	if (!writer->err && fwrite(bytes, 1, length, writer->out) != length)
		writer->err = -errno;
	writer->offset += length;
}

static struct hfc_written_block put_header(struct hfc_block_writer *writer,
					   enum hfc_block_type type, size_t length,
					   size_t stored_length, uint8_t *header)
{
	size_t payload_end = HFC_HEADER_MAX + stored_length;
	size_t size = payload_end + hfc_checksums_size(payload_end, CHECKSUM_RUN);
	memcpy(header, hfc_block_magic(type), HFC_MAGIC_SIZE);
	hfc_store32(header + HFC_HEADER_STORED_SIZE, size - HFC_HEADER_MAX);
	hfc_store32(header + HFC_HEADER_PLAIN_SIZE, length);
	hfc_store64(header + HFC_HEADER_PREVIOUS, writer->previous[type]);
	header[HFC_HEADER_CHECKSUM_TYPE] = writer->checksum;
	hfc_store32(header + HFC_HEADER_CHECKSUM_RUN, CHECKSUM_RUN);
	hfc_store32(header + HFC_HEADER_PAYLOAD_END, payload_end);

	writer->previous[type] = writer->offset;
	writer->uncompressed_bytes += HFC_HEADER_MAX + length;
	return (struct hfc_written_block){.offset = writer->offset, .size = size};
}

struct hfc_written_block hfc_write_block(struct hfc_block_writer *writer, enum hfc_block_type type,
					 const uint8_t *payload, size_t length)
{
	size_t room = HFC_HEADER_MAX + hfc_payload_bound(length);
	g_byte_array_set_size(writer->block, room + hfc_checksums_size(room, CHECKSUM_RUN));
	uint8_t *block = writer->block->data;
	ssize_t stored_length =
		hfc_payload_pack(writer->codec, payload, length, block + HFC_HEADER_MAX);
	if (stored_length < 0) {
		writer->err = stored_length;
		return (struct hfc_written_block){0};
	}

	struct hfc_written_block written = put_header(writer, type, length, stored_length, block);
	size_t payload_end = HFC_HEADER_MAX + stored_length;
	if (writer->checksum == HFC_CHECKSUM_NONE)
		memset(block + payload_end, 0, written.size - payload_end);
	else
		hfc_checksums_write(writer->checksum, block, payload_end, CHECKSUM_RUN,
				    block + payload_end);
	hfc_write_bytes(writer, block, written.size);
	return written;
}

struct hfc_written_block hfc_write_hollow_block(struct hfc_block_writer *writer,
						const uint8_t *payload, size_t head, size_t length)
{
	uint8_t header[HFC_HEADER_MAX];
	struct hfc_written_block written =
		put_header(writer, HFC_BLOCK_DATA, length, length, header);
	hfc_write_bytes(writer, header, sizeof(header));
	hfc_write_bytes(writer, payload, head);
	writer->offset = written.offset + written.size;
	if (!writer->err && fseeko(writer->out, writer->offset, SEEK_SET))
		writer->err = -errno;
	return written;
}
