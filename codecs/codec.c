/* The codecs of the cache, each a few calls into its library. */
#include "codecs/codec.h"

#include <errno.h>
#include <limits.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include "codecs/decompression.h"
#include "codecs/method.h"

static size_t none_bound(size_t length)
{
	return length;
}

static ssize_t none_copy(const void *from, size_t length, void *to, size_t room)
{
	if (length > room)
		return -ENOBUFS;
	if (length)
		memcpy(to, from, length);
	return length;
}

const struct hfc_method hfc_method_none = {none_bound, none_copy, none_copy};

static ssize_t snappy_pack(const void *plain, size_t length, void *packed, size_t room)
{
	return snappy_compress(plain, length, packed, &room) == SNAPPY_OK ? (ssize_t)room
									  : -ENOBUFS;
}

const struct hfc_method hfc_method_snappy = {snappy_max_compressed_length, snappy_pack,
					     hfc_decompress_snappy};

static int as_int(size_t length)
{
	return MIN(length, (size_t)INT_MAX);
}

static size_t lz4_bound(size_t length)
{
	return LZ4_compressBound(as_int(length));
}

static ssize_t lz4_pack(const void *plain, size_t length, void *packed, size_t room)
{
	int written = LZ4_compress_default(plain, packed, as_int(length), as_int(room));
	return written > 0 ? written : -ENOBUFS;
}

const struct hfc_method hfc_method_lz4 = {lz4_bound, lz4_pack, hfc_decompress_lz4};

/*
 * Making a zstd context costs more than using it, and one for each of many short-lived threads
 * would be memory without a bound. So idle ones wait on a shelf. It takes no lock, which keeps it
 * usable after fork().
 */
enum {
	SHELF_SLOTS = 16,
	ZSTD_LEVEL = 1
};

struct shelf {
	void *_Atomic slots[SHELF_SLOTS];
};

static struct shelf packers, unpackers;

static void *shelf_take(struct shelf *shelf)
{
	void *context = NULL;
	for (int i = 0; i < SHELF_SLOTS && !context; i++)
		context = atomic_exchange(&shelf->slots[i], NULL);
	return context;
}

/* Returns a context for which there is no room, or NULL. */
static void *shelf_put(struct shelf *shelf, void *context)
{
	for (int i = 0; i < SHELF_SLOTS && context; i++)
		context = atomic_exchange(&shelf->slots[i], context);
	return context;
}

/* Without `finds_matches`, zstd is only a Huffman coder, and twice as fast. */
static ssize_t compress_frame(const void *plain, size_t length, void *packed, size_t room,
			      bool finds_matches)
{
	ZSTD_CCtx *context = shelf_take(&packers);
	if (!context)
		context = ZSTD_createCCtx();
	if (!context)
		return -ENOMEM;
	ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel,
			       finds_matches ? ZSTD_LEVEL : ZSTD_minCLevel());
	ZSTD_CCtx_setParameter(context, ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
	size_t written = ZSTD_compress2(context, packed, room, plain, length);
	ZSTD_freeCCtx(shelf_put(&packers, context));
	return ZSTD_isError(written) ? -ENOBUFS : (ssize_t)written;
}

static ssize_t zstd_pack(const void *plain, size_t length, void *packed, size_t room)
{
	return compress_frame(plain, length, packed, room, true);
}

static ssize_t unpack_in_context(typeof(hfc_decompress_zstd) decompress, const void *packed,
				 size_t length, void *plain, size_t room)
{
	struct hfc_decompression_context *context = shelf_take(&unpackers);
	if (!context)
		context = calloc(1, sizeof(*context));
	if (!context)
		return -ENOMEM;
	ssize_t written = decompress(context, packed, length, plain, room);
	free(shelf_put(&unpackers, context));
	return written;
}

static ssize_t zstd_unpack(const void *packed, size_t length, void *plain, size_t room)
{
	return unpack_in_context(hfc_decompress_zstd, packed, length, plain, room);
}

const struct hfc_method hfc_method_zstd = {ZSTD_compressBound, zstd_pack, zstd_unpack};

static size_t split_zstd_bound(size_t length)
{
	size_t frame_count = (length / HFC_SNAPPY_CHUNK_LENGTH + 1) * HFC_SNAPPY_STREAM_COUNT;
	return ZSTD_compressBound(2 * length) + frame_count * ZSTD_compressBound(0);
}

static ssize_t split_zstd_pack(const void *plain, size_t length, void *packed, size_t room)
{
	struct hfc_snappy_streams *streams = malloc(sizeof(*streams));
	ssize_t total = streams ? 0 : -ENOMEM;
	for (size_t done = 0; total >= 0 && done < length; done += HFC_SNAPPY_CHUNK_LENGTH) {
		hfc_split_snappy_streams((const uint8_t *)plain + done,
					 MIN(length - done, HFC_SNAPPY_CHUNK_LENGTH), streams);
		for (int i = 0; total >= 0 && i < HFC_SNAPPY_STREAM_COUNT; i++) {
			ssize_t written =
				compress_frame(streams->bytes[i], streams->lengths[i],
					       (uint8_t *)packed + total, room - total, false);
			total = written < 0 ? written : total + written;
		}
	}
	free(streams);
	return total;
}

static ssize_t split_zstd_unpack(const void *packed, size_t length, void *plain, size_t room)
{
	return unpack_in_context(hfc_decompress_split_zstd, packed, length, plain, room);
}

static const struct hfc_method split_zstd = {split_zstd_bound, split_zstd_pack, split_zstd_unpack};

static const struct {
	const char *name;
	const struct hfc_method *method;
} codecs[HFC_CODEC_COUNT] = {
	[HFC_CODEC_NONE] = {"none", &hfc_method_none},
	[HFC_CODEC_SNAPPY] = {"snappy", &hfc_method_snappy},
	[HFC_CODEC_LZ4] = {"lz4", &hfc_method_lz4},
	[HFC_CODEC_ZSTD] = {"zstd", &hfc_method_zstd},
	[HFC_CODEC_SPLIT_ZSTD] = {"split-zstd", &split_zstd},
};

const char *hfc_codec_name(enum hfc_codec codec)
{
	return codecs[codec].name;
}

int hfc_codec_by_name(const char *name)
{
	for (int codec = 0; codec < HFC_CODEC_COUNT; codec++)
		if (!strcasecmp(name, codecs[codec].name))
			return codec;
	return -EINVAL;
}

const char *hfc_get_compression_name(int setting)
{
	return setting == HFC_COMPRESSION_AUTO ? "auto" : hfc_codec_name(setting);
}

int hfc_parse_compression_name(const char *name)
{
	int setting = strcasecmp(name, "auto") ? hfc_codec_by_name(name) : HFC_COMPRESSION_AUTO;
	/* A named codec applies only to uncompressed blocks, which this one does not suit. */
	return setting == HFC_CODEC_SPLIT_ZSTD ? -EINVAL : setting;
}

size_t hfc_pack_bound(enum hfc_codec codec, size_t length)
{
	return codecs[codec].method->bound(length);
}

ssize_t hfc_pack(enum hfc_codec codec, const void *plain, size_t length, void *packed, size_t room)
{
	return codecs[codec].method->pack(plain, length, packed, room);
}

int hfc_unpack(enum hfc_codec codec, const void *packed, size_t packed_length, void *plain,
	       size_t length)
{
	if ((unsigned)codec >= HFC_CODEC_COUNT)
		return -EBADMSG;
	ssize_t written = codecs[codec].method->unpack(packed, packed_length, plain, length);
	return written == (ssize_t)length ? 0 : -EBADMSG;
}
