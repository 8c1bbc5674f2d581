/* One block: its header, its checksums and its payload. */
#include <errno.h>
#include <glib.h>

#include "codecs/checksum.h"
#include "core/hfile/encoding.h"
#include "core/hfile/hfile.h"

/* Each costs a checksum of its length, so bytes made of decoys must not get one for each. */
enum {
	SEARCH_CANDIDATES_MAX = 16
};

static bool has_header(int type)
{
	return type >= 0 && type != HFC_BLOCK_TRAILER && type != HFC_BLOCK_INDEX_V1;
}

static bool checksums_fit(const struct hfc_header *header)
{
	if (header->payload_end < header->header_size || header->payload_end > header->size)
		return false;
	/* Without checksums, Hudi may leave out their space, and say that a run is 0 bytes. */
	if (header->checksum_type == HFC_CHECKSUM_NONE)
		return true;
	return header->checksum_type < HFC_CHECKSUM_COUNT && header->checksum_run &&
	       hfc_checksums_size(header->payload_end, header->checksum_run) ==
		       header->size - header->payload_end;
}

int hfc_header_parse_unlimited(const uint8_t *bytes, uint32_t header_size,
			       struct hfc_header *header)
{
	int type = header_size ? hfc_block_type_of(bytes) : -EBADMSG;
	if (!has_header(type))
		return -EBADMSG;
	uint32_t stored_size = hfc_load32(bytes + HFC_HEADER_STORED_SIZE);
	uint32_t plain_size = hfc_load32(bytes + HFC_HEADER_PLAIN_SIZE);
	if (stored_size > INT32_MAX - header_size || plain_size > INT32_MAX)
		return -EBADMSG;

	*header = (struct hfc_header){
		.type = type,
		.size = header_size + stored_size,
		.payload_end = header_size + stored_size,
		.plain_size = plain_size,
		.header_size = header_size,
	};
	if (header_size == HFC_HEADER_MAX) {
		header->checksum_type = bytes[HFC_HEADER_CHECKSUM_TYPE];
		header->checksum_run = hfc_load32(bytes + HFC_HEADER_CHECKSUM_RUN);
		header->payload_end = hfc_load32(bytes + HFC_HEADER_PAYLOAD_END);
	}
	return checksums_fit(header) ? 0 : -EBADMSG;
}

int hfc_header_parse(const uint8_t *bytes, uint32_t header_size, struct hfc_header *header)
{
	int err = hfc_header_parse_unlimited(bytes, header_size, header);
	return err || header->size > HFC_BLOCK_MAX ? -EBADMSG : 0;
}

bool hfc_block_is_intact(const struct hfc_header *header, const uint8_t *block)
{
	return header->checksum_type == HFC_CHECKSUM_NONE ||
	       hfc_checksums_match(header->checksum_type, block, header->payload_end,
				   header->checksum_run, block + header->payload_end);
}

int hfc_block_unpack(const struct hfc_trailer *trailer, const struct hfc_header *header,
		     const uint8_t *block, uint8_t **plain)
{
	if (!hfc_payloads_are_readable(trailer))
		return -ENOTSUP;
	if (header->plain_size > HFC_METADATA_MAX || !hfc_block_is_intact(header, block))
		return -EBADMSG;

	g_autofree uint8_t *bytes = g_malloc(header->plain_size + 1);
	int err = hfc_payload_unpack(trailer->codec, block + header->header_size,
				     header->payload_end - header->header_size, bytes,
				     header->plain_size);
	if (!err)
		*plain = g_steal_pointer(&bytes);
	return err;
}

/* A test cheap enough for every byte: a magic starts with three capitals. */
static bool may_be_magic(const uint8_t *bytes)
{
	return ((bytes[0] ^ '@') | (bytes[1] ^ '@') | (bytes[2] ^ '@')) < 32;
}

ptrdiff_t hfc_block_search(const uint8_t *bytes, size_t length, uint32_t header_size)
{
	int candidates = 0;
	for (size_t at = 0; at + header_size + HFC_MAGIC_SIZE <= length; at++) {
		struct hfc_header header;
		if (!may_be_magic(bytes + at) || hfc_header_parse(bytes + at, header_size, &header))
			continue;
		size_t end = at + header.size;
		if (end + HFC_MAGIC_SIZE > length || hfc_block_type_of(bytes + end) < 0)
			continue;
		if (hfc_block_is_intact(&header, bytes + at))
			return at;
		if (++candidates == SEARCH_CANDIDATES_MAX)
			break;
	}
	return -ENOENT;
}
