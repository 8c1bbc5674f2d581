/* The trailer in its three forms: version 1, the fixed one of early version 2, and protobuf. */
#include <errno.h>

#include "core/base/protobuf.h"
#include "core/hfile/encoding.h"
#include "core/hfile/hfile.h"

enum {
	VERSION_SIZE = 4
};

static const size_t trailer_sizes[] = {[1] = 60, [2] = 212, [3] = HFC_TRAILER_MAX};

static enum hfc_hfile_codec codec_of(uint64_t ordinal)
{
	return MIN(ordinal, HFC_HFILE_CODEC_COUNT);
}

static void parse_version1(struct hfc_bytes *body, struct hfc_trailer *trailer)
{
	trailer->load_on_open = trailer->file_info = hfc_take64(body);
	trailer->root_index = hfc_take64(body);
	trailer->root_entries = hfc_take32(body);
	hfc_take64(body); /* the meta index follows the root, even where this says 0 */
	trailer->meta_entries = hfc_take32(body);
	trailer->uncompressed_bytes = hfc_take64(body);
	trailer->cells = hfc_take32(body);
	trailer->codec = codec_of(hfc_take32(body));
	trailer->index_levels = 1;
}

static void parse_fixed(struct hfc_bytes *body, struct hfc_trailer *trailer)
{
	trailer->file_info = hfc_take64(body);
	trailer->load_on_open = trailer->root_index = hfc_take64(body);
	trailer->root_entries = hfc_take32(body);
	trailer->index_bytes = hfc_take64(body);
	trailer->meta_entries = hfc_take32(body);
	trailer->uncompressed_bytes = hfc_take64(body);
	trailer->cells = hfc_take64(body);
	trailer->codec = codec_of(hfc_take32(body));
	trailer->index_levels = hfc_take32(body);
	trailer->first_data = hfc_take64(body);
	trailer->last_data = hfc_take64(body);
}

static void apply_field(const struct hfc_field *field, struct hfc_trailer *trailer)
{
	uint32_t count = MIN(field->value, UINT32_MAX);
	switch (field->number) {
	case HFC_TRAILER_FILE_INFO:
		trailer->file_info = field->value;
		break;
	case HFC_TRAILER_LOAD_ON_OPEN:
		trailer->load_on_open = trailer->root_index = field->value;
		break;
	case HFC_TRAILER_INDEX_BYTES:
		trailer->index_bytes = field->value;
		break;
	case HFC_TRAILER_UNCOMPRESSED_BYTES:
		trailer->uncompressed_bytes = field->value;
		break;
	case HFC_TRAILER_ROOT_ENTRIES:
		trailer->root_entries = count;
		break;
	case HFC_TRAILER_META_ENTRIES:
		trailer->meta_entries = count;
		break;
	case HFC_TRAILER_CELLS:
		trailer->cells = field->value;
		break;
	case HFC_TRAILER_INDEX_LEVELS:
		trailer->index_levels = count;
		break;
	case HFC_TRAILER_FIRST_DATA:
		trailer->first_data = field->value;
		break;
	case HFC_TRAILER_LAST_DATA:
		trailer->last_data = field->value;
		break;
	case HFC_TRAILER_CODEC:
		trailer->codec = codec_of(field->value);
		break;
	case HFC_TRAILER_ENCRYPTION_KEY:
		trailer->encrypted = field->bytes.length; /* Hudi writes an empty key */
		break;
	}
}

static void parse_protobuf(struct hfc_bytes *body, struct hfc_trailer *trailer)
{
	*body = hfc_take_delimited(body);
	struct hfc_field field;
	while (hfc_protobuf_next(body, &field))
		apply_field(&field, trailer);
}

static bool sections_are_in_order(const struct hfc_trailer *trailer)
{
	if (trailer->major == 1)
		return trailer->file_info <= trailer->root_index &&
		       trailer->root_index <= trailer->offset;
	return trailer->load_on_open < trailer->file_info && trailer->file_info < trailer->offset;
}

int hfc_trailer_parse(const uint8_t *tail, size_t length, uint64_t file_size,
		      struct hfc_trailer *trailer)
{
	if (length < VERSION_SIZE || length > file_size)
		return -EBADMSG;
	uint32_t version = hfc_load32(tail + length - VERSION_SIZE);
	uint32_t major = version & 0xffffff, minor = version >> 24;
	size_t size = major < G_N_ELEMENTS(trailer_sizes) ? trailer_sizes[major] : 0;
	if (!size || size > length || hfc_block_type_of(tail + length - size) != HFC_BLOCK_TRAILER)
		return -EBADMSG;

	*trailer = (struct hfc_trailer){
		.offset = file_size - size,
		.first_data = -1,
		.last_data = -1,
		.major = major,
		.minor = minor,
		.codec = HFC_HFILE_NONE,
	};
	if (major > 1)
		trailer->header_size = major == 2 && !minor ? HFC_HEADER_MIN : HFC_HEADER_MAX;

	struct hfc_bytes body = hfc_bytes_of(tail + length - size, size - VERSION_SIZE);
	hfc_take(&body, HFC_MAGIC_SIZE);
	if (major == 1)
		parse_version1(&body, trailer);
	else if (major == 2 && minor < 2)
		parse_fixed(&body, trailer);
	else
		parse_protobuf(&body, trailer);

	/* Hudi marks a file without cells by the first alone. */
	if (trailer->first_data < 0 || trailer->last_data < 0)
		trailer->first_data = trailer->last_data = -1;
	return !body.broken && sections_are_in_order(trailer) ? 0 : -EBADMSG;
}
