/* The cache's codecs, and HBase's. */
#include <criterion/criterion.h>
#include <errno.h>
#include <glib.h>

#include "codecs/codec.h"
#include "codecs/hbase.h"

static const size_t lengths[] = {0, 1, 100, 4096, 131072, 131073, 700000};

/* With `letters` of 256 it does not compress. */
static uint8_t *make_bytes(size_t length, int letters)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(length);
	uint8_t *bytes = g_malloc(length + 1);
	for (size_t i = 0; i < length; i++)
		bytes[i] = g_rand_int(random) % letters;
	return bytes;
}

static void check_cache_codec(enum hfc_codec codec, const uint8_t *plain, size_t length)
{
	size_t room = hfc_pack_bound(codec, length);
	g_autofree uint8_t *packed = g_malloc(room + 1), *again = g_malloc(length + 1);
	ssize_t size = hfc_pack(codec, plain, length, packed, room);
	cr_assert_geq(size, 0);
	cr_assert_eq(hfc_unpack(codec, packed, size, again, length), 0);
	cr_assert(!memcmp(plain, again, length));

	cr_assert_eq(hfc_unpack(codec, packed, size, again, length + 1), -EBADMSG);
	if (length) {
		cr_assert_eq(hfc_unpack(codec, packed, size, again, length - 1), -EBADMSG);
		cr_assert_eq(hfc_unpack(codec, packed, size - 1, again, length), -EBADMSG);
		cr_assert_lt(hfc_pack(codec, plain, length, packed, 0), 0);
	}
}

static void check_hbase_codec(enum hfc_hfile_codec codec, const uint8_t *plain, size_t length)
{
	g_autofree uint8_t *stored = g_malloc(hfc_payload_bound(length)),
			   *again = g_malloc(length + 1);
	ssize_t size = hfc_payload_pack(codec, plain, length, stored);
	if (!hfc_hfile_codec_is_supported(codec)) {
		cr_assert_eq(size, -ENOTSUP);
		cr_assert_eq(hfc_payload_unpack(codec, plain, length, again, length), -ENOTSUP);
		return;
	}
	cr_assert(size >= 0 && (size_t)size <= hfc_payload_bound(length));
	cr_assert_eq(hfc_payload_unpack(codec, stored, size, again, length), 0);
	cr_assert(!memcmp(plain, again, length));

	cr_assert_eq(hfc_payload_unpack(codec, stored, size, again, length + 1), -EBADMSG);
	if (length)
		cr_assert_eq(hfc_payload_unpack(codec, stored, size - 1, again, length), -EBADMSG);
}

Test(codecs, unpack_exactly_what_was_packed)
{
	for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++)
		for (int letters = 2; letters <= 256; letters += 254) {
			g_autofree uint8_t *plain = make_bytes(lengths[i], letters);
			for (int codec = 0; codec < HFC_CODEC_COUNT; codec++)
				check_cache_codec(codec, plain, lengths[i]);
			for (int codec = 0; codec <= HFC_HFILE_CODEC_COUNT; codec++)
				check_hbase_codec(codec, plain, lengths[i]);
		}
}

Test(codecs, are_named_in_any_letter_case)
{
	for (int codec = 0; codec < HFC_CODEC_COUNT; codec++) {
		g_autofree char *shouted = g_ascii_strup(hfc_codec_name(codec), -1);
		cr_assert_eq(hfc_codec_by_name(shouted), codec);
	}
	cr_assert_eq(hfc_codec_by_name("gzip"), -EINVAL);
}

Test(codecs, a_stored_number_that_names_no_codec_is_refused)
{
	char plain[1];
	cr_assert_eq(hfc_unpack(HFC_CODEC_COUNT, "a", 1, plain, 1), -EBADMSG);
}

Test(codecs, hadoops_zstd_has_no_framing)
{
	uint8_t frame[100], plain[5];
	ssize_t size = hfc_pack(HFC_CODEC_ZSTD, "hello", 5, frame, sizeof(frame));
	cr_assert_eq(hfc_payload_unpack(HFC_HFILE_ZSTD, frame, size, plain, 5), 0);
	cr_assert(!memcmp(plain, "hello", 5));
}

#define GROUP(length) 0, 0, 0, length
#define SNAPPY_PIECE(letter) 0, 0, 0, 3, 1, 0, letter

Test(codecs, framing_has_groups_of_pieces_and_may_end_in_zeros)
{
	const uint8_t stored[] = {GROUP(2), SNAPPY_PIECE('a'), SNAPPY_PIECE('b'),
				  GROUP(1), SNAPPY_PIECE('c'), GROUP(0)};
	uint8_t plain[3];
	cr_assert_eq(hfc_payload_unpack(HFC_HFILE_SNAPPY, stored, sizeof(stored), plain, 3), 0);
	cr_assert(!memcmp(plain, "abc", 3));
}

Test(codecs, a_group_longer_than_the_payload_is_refused)
{
	const uint8_t stored[] = {GROUP(2), SNAPPY_PIECE('a'), SNAPPY_PIECE('b')};
	uint8_t plain[1];
	cr_assert_eq(hfc_payload_unpack(HFC_HFILE_SNAPPY, stored, sizeof(stored), plain, 1),
		     -EBADMSG);
}

static gpointer use_zstd(gpointer plain)
{
	for (int i = 0; i < 50; i++)
		check_cache_codec(HFC_CODEC_ZSTD, plain, 4096);
	return NULL;
}

Test(codecs, threads_share_zstd)
{
	g_autofree uint8_t *plain = make_bytes(4096, 4);
	GThread *threads[24];
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		threads[i] = g_thread_new(NULL, use_zstd, plain);
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		g_thread_join(threads[i]);
}
