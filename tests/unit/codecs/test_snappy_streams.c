/* The split-zstd codec, and the transform beneath it. */
#include <criterion/criterion.h>
#include <errno.h>
#include <glib.h>

#include "codecs/codec.h"
#include "codecs/hbase.h"
#include "codecs/snappy_streams.h"

static struct hfc_snappy_streams streams;

/* Random bytes, in which a tag of a long literal or a small length byte is frequent. */
static void generate_tags(GRand *random, uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		uint32_t draw = g_rand_int(random);
		bytes[i] =
			draw % 4 == 0 ? 240 + (draw >> 8) % 16 : draw >> (draw % 4 == 1 ? 28 : 8);
	}
}

Test(snappy_streams, any_bytes_are_restored)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	for (size_t round = 1; round < 3000; round++) {
		size_t length = round % 100 ? round : HFC_SNAPPY_CHUNK_LENGTH;
		g_autofree uint8_t *input = g_malloc(length), *output = g_malloc(length);
		generate_tags(random, input, length);
		hfc_split_snappy_streams(input, length, &streams);
		g_assert_cmpint(hfc_merge_snappy_streams(&streams, output, length - 1), ==,
				-EBADMSG);
		g_assert_cmpint(hfc_merge_snappy_streams(&streams, output, length), ==, length);
		g_assert_cmpmem(output, length, input, length);
	}
}

Test(snappy_streams, corrupt_streams_stay_within_the_output)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint8_t input[2000], output[2 * sizeof(input)] = {}, zeros[sizeof(input)] = {};
	unsigned rejected_count = 0;
	for (int round = 0; round < 5000; round++) {
		generate_tags(random, input, sizeof(input));
		hfc_split_snappy_streams(input, sizeof(input), &streams);
		unsigned stream = g_rand_int(random) % HFC_SNAPPY_STREAM_COUNT;
		if (round % 2)
			streams.lengths[stream] = g_rand_int(random) % HFC_SNAPPY_CHUNK_LENGTH;
		else
			generate_tags(random, streams.bytes[stream], streams.lengths[stream]);
		ptrdiff_t length = hfc_merge_snappy_streams(&streams, output, sizeof(input));
		g_assert_cmpint(length, <=, sizeof(input));
		g_assert_cmpmem(output + sizeof(input), sizeof(input), zeros, sizeof(zeros));
		rejected_count += length < 0;
	}
	cr_assert_gt(rejected_count, 2500);
}

Test(snappy_streams, split_zstd_beats_zstd_on_snappy_from_any_offset)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(GString) rows = g_string_new(nullptr);
	while (rows->len < 400'000)
		g_string_append_printf(rows, "{\"order\":%u,\"item\":%u,\"cents\":%u}",
				       g_rand_int(random), g_rand_int(random) % 1000,
				       g_rand_int(random) % 50'000);
	g_autofree uint8_t *payload = g_malloc(hfc_payload_bound(rows->len));
	size_t length =
		hfc_payload_pack(HFC_HFILE_SNAPPY, (uint8_t *)rows->str, rows->len, payload);
	size_t capacity = hfc_pack_bound(HFC_CODEC_SPLIT_ZSTD, length);
	g_autofree uint8_t *compressed = g_malloc(capacity), *output = g_malloc(length);
	for (size_t start = 0; start < 20; start++) {
		const uint8_t *input = payload + start;
		ssize_t zstd_length =
			hfc_pack(HFC_CODEC_ZSTD, input, length - start, compressed, capacity);
		ssize_t split_length =
			hfc_pack(HFC_CODEC_SPLIT_ZSTD, input, length - start, compressed, capacity);
		cr_assert_lt(split_length, 0.92 * (double)zstd_length, "%zd, %zd", split_length,
			     zstd_length);
		cr_assert_eq(hfc_unpack(HFC_CODEC_SPLIT_ZSTD, compressed, split_length, output,
					length - start),
			     0);
		cr_assert_arr_eq(output, input, length - start);
	}
}

Test(snappy_streams, split_zstd_is_no_compression_setting)
{
	cr_assert_eq(hfc_parse_compression_name(hfc_codec_name(HFC_CODEC_SPLIT_ZSTD)), -EINVAL);
}
