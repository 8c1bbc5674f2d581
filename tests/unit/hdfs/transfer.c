#include <criterion/criterion.h>
#include <errno.h>

#include "tests/unit/hdfs/datanode_reply.h"

enum {
	BLOCK_SIZE = 300001
};

static uint8_t block[BLOCK_SIZE];

static void fill_block(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	for (size_t i = 0; i < BLOCK_SIZE; i++)
		block[i] = g_rand_int(random);
}

TestSuite(transfer, .init = fill_block);

/* A success must have given the right bytes. */
static int read_back(const GByteArray *reply, const struct reply_shape *shape, size_t piece)
{
	g_autofree uint8_t *bytes = g_malloc0(shape->length);
	int err = read_from_reply(reply, piece, bytes, shape->length, shape->offset);
	if (!err && memcmp(bytes, block + shape->offset, shape->length) != 0)
		cr_assert_fail("wrong bytes in %zu at %zu", shape->length, shape->offset);
	return err;
}

Test(transfer, gives_any_range_however_the_reply_is_cut_up)
{
	static const size_t chunk_sizes[] = {7, 512, 512, 4096, 65536};
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	for (int i = 0; i < 400; i++) {
		struct reply_shape shape = {i % HFC_CHECKSUM_COUNT, chunk_sizes[i % 5],
					    g_rand_int_range(random, 1, 200), 0, 0};
		shape.length = g_rand_int_range(random, 1, 2 << g_rand_int_range(random, 0, 18));
		size_t last = BLOCK_SIZE - shape.length;
		shape.offset = i % 7 ? (size_t)g_rand_int_range(random, 0, last) : last;
		if (i % 4 == 0)
			shape.offset -= shape.offset % shape.chunk_size;
		g_autoptr(GByteArray) reply = datanode_reply(block, BLOCK_SIZE, &shape);
		size_t piece = 1 + reply->len / g_rand_int_range(random, 1, 50);
		cr_assert_eq(read_back(reply, &shape, piece), 0, "round %d", i);
	}
}

static const struct reply_shape small = {HFC_CHECKSUM_CRC32C, 64, 2, 100, 300};

Test(transfer, never_takes_a_damaged_reply_for_other_bytes)
{
	g_autoptr(GByteArray) reply = datanode_reply(block, BLOCK_SIZE, &small);
	size_t bad_checksums = 0;
	for (size_t at = 0; at < reply->len; at++) {
		reply->data[at] ^= 1 << at % 8;
		bad_checksums += read_back(reply, &small, SIZE_MAX) == -EBADMSG;
		reply->data[at] ^= 1 << at % 8;
	}
	cr_expect_geq(bad_checksums, 6 * (64 + 4), "every chunk counts whole, margins too");
}

Test(transfer, tells_a_silent_close_from_a_broken_reply)
{
	g_autoptr(GByteArray) reply = datanode_reply(block, BLOCK_SIZE, &small);
	while (reply->len) {
		g_byte_array_set_size(reply, reply->len - 1);
		cr_assert_eq(read_back(reply, &small, SIZE_MAX), reply->len ? -EPIPE : -ECONNRESET);
	}
}

Test(transfer, refuses_a_sound_reply_for_another_range)
{
	static const size_t ranges[][2] = {{36, 364}, {164, 236}, {100, 200}, {100, 400}};
	for (size_t i = 0; i < G_N_ELEMENTS(ranges); i++) {
		struct reply_shape other = {HFC_CHECKSUM_CRC32C, 64, 2, ranges[i][0], ranges[i][1]};
		g_autoptr(GByteArray) reply = datanode_reply(block, BLOCK_SIZE, &other);
		cr_expect_eq(read_back(reply, &small, SIZE_MAX), -EPROTO, "range %zu", i);
	}
}

Test(transfer, tells_a_refused_token_from_a_missing_replica)
{
	g_autoptr(GByteArray) reply = g_byte_array_new();
	g_byte_array_append(reply, (const uint8_t[]){2, 8, 5}, 3);
	cr_expect_eq(read_back(reply, &small, SIZE_MAX), -EKEYEXPIRED);
	reply->data[2] = 1;
	cr_expect_eq(read_back(reply, &small, SIZE_MAX), -ENOENT);
}
