/*
 * Snappy, LZ4 and Zstandard decompression, for the daemon and its clients. It allocates nothing and
 * takes no lock, so it is safe in a signal handler. Any input is safe.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "codecs/codec_id.h"
#include "codecs/snappy_streams.h"

/* Zero-filled before its first use, and never moved after it. One thread at a time may use it. */
struct hfc_decompression_context {
	void *zstd_context; /* within `zstd_workspace` */
	uint8_t zstd_workspace[256 << 10];
	struct hfc_snappy_streams streams;
};

/* Each returns the length of its output, which is at most `capacity`, or a negative errno. */
ssize_t hfc_decompress_snappy(const void *input, size_t input_length, void *output,
			      size_t capacity);
ssize_t hfc_decompress_lz4(const void *input, size_t input_length, void *output, size_t capacity);
ssize_t hfc_decompress_zstd(struct hfc_decompression_context *context, const void *input,
			    size_t input_length, void *output, size_t capacity);
ssize_t hfc_decompress_split_zstd(struct hfc_decompression_context *context, const void *input,
				  size_t input_length, void *output, size_t capacity);

/*
 * Whether another process may overwrite the input during decompression, with no worse effect than a
 * wrong output. That holds for a decoder that reads each length and offset once, as zstd does not.
 */
static inline bool hfc_may_input_change(enum hfc_codec codec)
{
	return codec == HFC_CODEC_SNAPPY || codec == HFC_CODEC_LZ4;
}

/*
 * Returns 0 if `input` decompresses to exactly `output_length` bytes. Otherwise returns a negative
 * errno, which is -ENOTSUP for HFC_CODEC_NONE, and `output` is undefined.
 */
[[nodiscard]] int hfc_decompress_in_context(struct hfc_decompression_context *context,
					    enum hfc_codec codec, const void *input,
					    size_t input_length, void *output,
					    size_t output_length);
