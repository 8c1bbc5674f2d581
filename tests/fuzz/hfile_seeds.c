/* The seeds of the targets whose input is an HFile. */
#include <stdlib.h>
#include <string.h>

#include "core/hfile/encoding.h"
#include "core/hfile/hfile.h"
#include "tests/fuzz/fuzz.h"
#include "tools/sample/sample.h"

enum {
	SHORT_TRAILER = 212,
	VERSION_2_3 = 0x03000002
};

/* Without checksums or a trailer's padding, nearly every mutation gets through to a parser. */
static void seed_softened(uint8_t *file, size_t size)
{
	size_t trailer = size - HFC_TRAILER_MAX;
	struct hfc_header header;
	for (size_t at = 0; !hfc_header_parse(file + at, HFC_HEADER_MAX, &header);
	     at += header.size)
		file[at + HFC_HEADER_CHECKSUM_TYPE] = 0;
	hfc_store32(file + trailer + SHORT_TRAILER - 4, VERSION_2_3);
	hfc_fuzz_seed(file, trailer + SHORT_TRAILER);
}

static void seed_sample(uint64_t size, enum hfc_hfile_codec codec)
{
	const struct hfc_recipe recipe = {
		.size = size,
		.block_min = HFC_SAMPLE_BLOCK_MIN,
		.block_max = HFC_SAMPLE_BLOCK_MIN,
		.index_block_size = 16,
		.codec = codec,
		.bloom = true,
		.compacted = true,
	};
	char *file;
	size_t length;
	FILE *out = open_memstream(&file, &length);
	hfc_sample_write(&recipe, out);
	fclose(out);
	hfc_fuzz_seed(file, length);
	seed_softened((uint8_t *)file, length);
	free(file);
}

/* The old trailers, after file info of the old kind and an index of version 1. */
static void seed_fixed_trailer(uint32_t version, size_t size)
{
	static const char info[] = "\0\0\0\1\21hfile.AVG_KEY_LEN\1\4\0\0\0\7";
	static const char index[] = "IDXBLK)+\0\0\0\0\0\0\0\0\0\0\0\10";
	uint8_t file[512] = "DATABLK*";
	uint8_t *index_at = mempcpy(file + HFC_MAGIC_SIZE, info, sizeof(info));
	uint8_t *trailer = mempcpy(index_at, index, sizeof(index));
	memcpy(trailer, hfc_block_magic(HFC_BLOCK_TRAILER), HFC_MAGIC_SIZE);
	hfc_store64(trailer + 8, HFC_MAGIC_SIZE);
	hfc_store64(trailer + 16, version == 1 ? index_at - file : 0);
	hfc_store32(trailer + 24, 1);
	hfc_store32(trailer + size - 4, version);
	hfc_fuzz_seed(file, trailer + size - file);
}

void hfc_fuzz_make_seeds(void)
{
	for (int codec = 0; codec < HFC_HFILE_CODEC_COUNT; codec++)
		if (hfc_hfile_codec_is_supported(codec))
			seed_sample(300, codec);
	seed_sample(0, HFC_HFILE_NONE);
	seed_sample(1000, HFC_HFILE_NONE);
	seed_sample(4000, HFC_HFILE_NONE);
	seed_fixed_trailer(1, 60);
	seed_fixed_trailer(2, SHORT_TRAILER);
}
