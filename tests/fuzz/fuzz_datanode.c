/*
 * A DataNode's reply to a read. The input chooses a range and the shape of a reply. Its remainder
 * either is the reply, or lists damage to a sound one, which must then fail or give the right
 * bytes.
 */
#include <string.h>

#include "codecs/bytes.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/hdfs/datanode_reply.h"

enum {
	BLOCK_SIZE = 100000,
	SMALLEST_CHUNK = 16,
	RAW = 0x80,
};

static const uint8_t *the_block(void)
{
	static uint8_t block[BLOCK_SIZE];
	if (!block[1])
		for (uint32_t i = 0; i < BLOCK_SIZE; i++)
			block[i] = i * 2654435761U >> 24;
	return block;
}

/* Returns whether the reply was changed. */
static bool damage(GByteArray *reply, struct hfc_bytes edits)
{
	bool changed = false;
	while (edits.length >= 5) {
		uint32_t at = hfc_take32(&edits) % reply->len;
		reply->data[at] = hfc_take8(&edits);
		changed = true;
	}
	return changed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct hfc_bytes input = hfc_bytes_of(data, size);
	uint8_t choice = hfc_take8(&input);
	struct reply_shape shape = {.checksum = choice % HFC_CHECKSUM_COUNT};
	shape.chunk_size = SMALLEST_CHUNK + hfc_take32(&input) % (64 << 10);
	shape.chunks_per_packet = 1 + hfc_take8(&input);
	shape.offset = hfc_take32(&input) % BLOCK_SIZE;
	shape.length = 1 + hfc_take32(&input) % (BLOCK_SIZE - shape.offset);

	bool raw = choice >= RAW;
	g_autoptr(GByteArray) reply =
		raw ? g_byte_array_append(g_byte_array_new(), input.at, input.length)
		    : datanode_reply(the_block(), BLOCK_SIZE, &shape);
	bool sound = !raw && !damage(reply, input);

	g_autofree uint8_t *bytes = g_malloc(shape.length);
	int err = read_from_reply(reply, SIZE_MAX, bytes, shape.length, shape.offset);
	g_assert(!sound || !err);
	if (!err && (sound || (!raw && shape.checksum)))
		g_assert(memcmp(bytes, the_block() + shape.offset, shape.length) == 0);
	return 0;
}

void hfc_fuzz_make_seeds(void)
{
	for (int checksum = 0; checksum < HFC_CHECKSUM_COUNT; checksum++) {
		struct reply_shape shape = {checksum, 64, 2, 100, 300};
		uint8_t choices[14] = {checksum, [5] = shape.chunks_per_packet - 1};
		hfc_store32(choices + 1, shape.chunk_size - SMALLEST_CHUNK);
		hfc_store32(choices + 6, shape.offset);
		hfc_store32(choices + 10, shape.length - 1);
		hfc_fuzz_seed(choices, sizeof(choices));

		choices[0] = RAW;
		g_autoptr(GByteArray) reply = datanode_reply(the_block(), BLOCK_SIZE, &shape);
		g_byte_array_prepend(reply, choices, sizeof(choices));
		hfc_fuzz_seed(reply->data, reply->len);
	}
}
