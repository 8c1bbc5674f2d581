/*
 * The low 2 bits of a tag are 0 for a literal, and otherwise give a copy's offset 1, 2 or 4 bytes.
 * Snappy never needs 4, so such a tag counts as having 2. Both loops avoid branches on the tags,
 * which are unpredictable.
 */
#include "codecs/snappy_streams.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

/* The tag of an absent copy is 0. */
constexpr uint8_t NO_LITERAL = 0xff;

/* The tags of literals whose length, less 1, follows in one or two bytes. */
constexpr uint8_t ONE_LENGTH_BYTE_TAG = 60 << 2;
constexpr uint8_t TWO_LENGTH_BYTES_TAG = 61 << 2;

/* A longer literal probably comes from a misaligned parse, and keeps only its length bytes. */
constexpr uint8_t MAX_HIGH_LENGTH_BYTE = 15;

/* A copy of constant length is faster, and the next field overwrites its excess. */
constexpr size_t FAST_LITERAL_LENGTH = 32;

/* Two tags and an offset. A sequence starts only if they fit beside a fast literal. */
constexpr size_t SEQUENCE_OVERHEAD = 4;
constexpr size_t SEQUENCE_MARGIN = FAST_LITERAL_LENGTH + SEQUENCE_OVERHEAD;

static inline bool is_copy(uint8_t tag)
{
	return tag % 4 != 0;
}

static inline bool has_high_offset(uint8_t copy_tag)
{
	return copy_tag & 2;
}

/* Copies the literal that `tag` starts, and returns its length without the tag, or -1. */
static inline ptrdiff_t copy_literal(uint8_t tag, uint8_t *restrict destination,
				     const uint8_t *restrict source, size_t remaining_length)
{
	size_t length = (uint8_t)(tag + 4) / 4; /* 0 for NO_LITERAL */
	if (__builtin_expect(length <= FAST_LITERAL_LENGTH, true)) {
		memcpy(destination, source, FAST_LITERAL_LENGTH);
		return (ptrdiff_t)length;
	}
	if (tag == ONE_LENGTH_BYTE_TAG)
		length = source[0] + 2;
	if (tag == TWO_LENGTH_BYTES_TAG)
		length = source[1] <= MAX_HIGH_LENGTH_BYTE ? (source[0] | source[1] << 8) + 3 : 2;
	if (length + SEQUENCE_OVERHEAD > remaining_length)
		return -1;
	memcpy(destination, source, length);
	return (ptrdiff_t)length;
}

void hfc_split_snappy_streams(const uint8_t *input, size_t length,
			      struct hfc_snappy_streams *streams)
{
	const uint8_t *end = input + length;
	size_t sequence_count = 0, low_count = 0, high_count = 0, literal_count = 0;
	uint8_t *literals = streams->bytes[HFC_STREAM_LITERALS];
	for (; (size_t)(end - input) >= SEQUENCE_MARGIN; sequence_count++) {
		uint8_t literal_tag = *input | -is_copy(*input);
		ptrdiff_t literal_length =
			copy_literal(literal_tag, literals + literal_count, input + 1, end - input);
		if (literal_length < 0)
			break;
		literal_count += literal_length;
		input += !is_copy(*input) + literal_length;

		bool has_copy = is_copy(*input);
		uint8_t copy_tag = *input & -has_copy;
		streams->bytes[HFC_STREAM_LITERAL_TAGS][sequence_count] = literal_tag;
		streams->bytes[HFC_STREAM_COPY_TAGS][sequence_count] = copy_tag;
		streams->bytes[HFC_STREAM_LOW_OFFSETS][low_count] = input[1];
		streams->bytes[HFC_STREAM_HIGH_OFFSETS][high_count] = input[2];
		low_count += has_copy;
		high_count += has_high_offset(*input);
		input += 2 * has_copy + has_high_offset(*input);
	}
	memcpy(literals + literal_count, input, end - input);
	streams->lengths[HFC_STREAM_LITERAL_TAGS] = sequence_count;
	streams->lengths[HFC_STREAM_COPY_TAGS] = sequence_count;
	streams->lengths[HFC_STREAM_LOW_OFFSETS] = low_count;
	streams->lengths[HFC_STREAM_HIGH_OFFSETS] = high_count;
	streams->lengths[HFC_STREAM_LITERALS] = literal_count + (end - input);
}

/* No stream advances faster than the output, so the output's bound keeps each within its array. */
ptrdiff_t hfc_merge_snappy_streams(const struct hfc_snappy_streams *streams, uint8_t *output,
				   size_t capacity)
{
	uint8_t *cursor = output, *end = output + MIN(capacity, HFC_SNAPPY_CHUNK_LENGTH);
	size_t sequence_count = streams->lengths[HFC_STREAM_LITERAL_TAGS];
	size_t low_count = 0, high_count = 0, literal_count = 0;
	const uint8_t *literals = streams->bytes[HFC_STREAM_LITERALS];
	for (size_t i = 0; i < sequence_count; i++) {
		if ((size_t)(end - cursor) < SEQUENCE_MARGIN)
			return -EBADMSG;
		uint8_t literal_tag = streams->bytes[HFC_STREAM_LITERAL_TAGS][i];
		ptrdiff_t literal_length = copy_literal(literal_tag, cursor + 1,
							literals + literal_count, end - cursor);
		if (literal_length < 0)
			return -EBADMSG;
		*cursor = literal_tag;
		literal_count += literal_length;
		cursor += (literal_tag != NO_LITERAL) + literal_length;

		uint8_t copy_tag = streams->bytes[HFC_STREAM_COPY_TAGS][i];
		cursor[0] = copy_tag;
		cursor[1] = streams->bytes[HFC_STREAM_LOW_OFFSETS][low_count];
		cursor[2] = streams->bytes[HFC_STREAM_HIGH_OFFSETS][high_count];
		low_count += is_copy(copy_tag);
		high_count += has_high_offset(copy_tag);
		cursor += 2 * is_copy(copy_tag) + has_high_offset(copy_tag);
	}
	size_t rest_length = streams->lengths[HFC_STREAM_LITERALS] - literal_count;
	if (streams->lengths[HFC_STREAM_COPY_TAGS] != sequence_count ||
	    streams->lengths[HFC_STREAM_LOW_OFFSETS] != low_count ||
	    streams->lengths[HFC_STREAM_HIGH_OFFSETS] != high_count ||
	    rest_length > (size_t)(end - cursor))
		return -EBADMSG;
	memcpy(cursor, literals + literal_count, rest_length);
	return cursor + rest_length - output;
}
