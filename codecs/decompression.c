#include "codecs/decompression.h"

#include <errno.h>
#include <limits.h>
#include <lz4.h>
#include <sys/param.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

ssize_t hfc_decompress_lz4(const void *input, size_t input_length, void *output, size_t capacity)
{
	int length = LZ4_decompress_safe(input, output, (int)MIN(input_length, (size_t)INT_MAX),
					 (int)MIN(capacity, (size_t)INT_MAX));
	return length >= 0 ? length : -EBADMSG;
}

ssize_t hfc_decompress_zstd(struct hfc_decompression_context *context, const void *input,
			    size_t input_length, void *output, size_t capacity)
{
	if (!context->zstd_context)
		context->zstd_context = ZSTD_initStaticDCtx(context->zstd_workspace,
							    sizeof(context->zstd_workspace));
	if (!context->zstd_context)
		return -ENOMEM;
	size_t length =
		ZSTD_decompressDCtx(context->zstd_context, output, capacity, input, input_length);
	return ZSTD_isError(length) ? -EBADMSG : (ssize_t)length;
}

/* Decompresses the frames of one chunk into `context->streams`. Returns their total length. */
static ssize_t decompress_streams(struct hfc_decompression_context *context, const uint8_t *input,
				  size_t input_length)
{
	size_t position = 0;
	for (enum hfc_snappy_stream stream = 0; stream < HFC_SNAPPY_STREAM_COUNT; stream++) {
		size_t frame_length =
			ZSTD_findFrameCompressedSize(input + position, input_length - position);
		if (ZSTD_isError(frame_length))
			return -EBADMSG;
		ssize_t length = hfc_decompress_zstd(context, input + position, frame_length,
						     context->streams.bytes[stream],
						     HFC_SNAPPY_CHUNK_LENGTH);
		if (length < 0)
			return length;
		context->streams.lengths[stream] = length;
		position += frame_length;
	}
	return (ssize_t)position;
}

ssize_t hfc_decompress_split_zstd(struct hfc_decompression_context *context, const void *input,
				  size_t input_length, void *output, size_t capacity)
{
	size_t output_length = 0;
	for (size_t position = 0; position < input_length;) {
		ssize_t frames_length = decompress_streams(
			context, (const uint8_t *)input + position, input_length - position);
		if (frames_length < 0)
			return frames_length;
		ptrdiff_t chunk_length = hfc_merge_snappy_streams(&context->streams,
								  (uint8_t *)output + output_length,
								  capacity - output_length);
		if (chunk_length < 0)
			return chunk_length;
		position += frames_length;
		output_length += chunk_length;
	}
	return (ssize_t)output_length;
}

int hfc_decompress_in_context(struct hfc_decompression_context *context, enum hfc_codec codec,
			      const void *input, size_t input_length, void *output,
			      size_t output_length)
{
	ssize_t length;
	switch (codec) {
	case HFC_CODEC_SNAPPY:
		length = hfc_decompress_snappy(input, input_length, output, output_length);
		break;
	case HFC_CODEC_LZ4:
		length = hfc_decompress_lz4(input, input_length, output, output_length);
		break;
	case HFC_CODEC_ZSTD:
		length = hfc_decompress_zstd(context, input, input_length, output, output_length);
		break;
	case HFC_CODEC_SPLIT_ZSTD:
		length = hfc_decompress_split_zstd(context, input, input_length, output,
						   output_length);
		break;
	default:
		return -ENOTSUP;
	}
	return length == (ssize_t)output_length ? 0 : -EBADMSG;
}
