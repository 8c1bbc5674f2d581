/*
 * Separates Snappy's output into one stream for each kind of field. Each stream then gets its own
 * entropy code, which one pass over the mixed bytes cannot give it.
 *
 * The transform is lossless for any bytes, so it needs to know nothing of the framing around
 * Snappy's elements: a parse that starts within other bytes soon synchronizes with them.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr size_t HFC_SNAPPY_CHUNK_LENGTH = 64 << 10;

/* A sequence is a literal and then a copy. Either may be absent. */
enum hfc_snappy_stream {
	HFC_STREAM_LITERAL_TAGS, /* one for each sequence */
	HFC_STREAM_COPY_TAGS,	 /* likewise */
	HFC_STREAM_LOW_OFFSETS,
	HFC_STREAM_HIGH_OFFSETS,
	HFC_STREAM_LITERALS, /* and the bytes after the last sequence */
	HFC_SNAPPY_STREAM_COUNT,
};

struct hfc_snappy_streams {
	size_t lengths[HFC_SNAPPY_STREAM_COUNT];
	uint8_t bytes[HFC_SNAPPY_STREAM_COUNT][HFC_SNAPPY_CHUNK_LENGTH];
};

/* `length` is at most HFC_SNAPPY_CHUNK_LENGTH. The streams total at most twice `length`. */
void hfc_split_snappy_streams(const uint8_t *input, size_t length,
			      struct hfc_snappy_streams *streams);

/*
 * The inverse. Any contents of the streams are safe. Returns the length of the output, or -EBADMSG
 * unless they form at most `capacity` bytes. It may write to all of those.
 */
ptrdiff_t hfc_merge_snappy_streams(const struct hfc_snappy_streams *streams, uint8_t *output,
				   size_t capacity);
