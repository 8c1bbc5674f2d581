#include "core/hfile/block_type.h"

#include <errno.h>
#include <string.h>

static const struct {
	const char *name;
	char magic[HFC_MAGIC_SIZE + 1];
} types[HFC_BLOCK_TYPE_COUNT] = {
	[HFC_BLOCK_DATA] = {"DATA", "DATABLK*"},
	[HFC_BLOCK_ENCODED_DATA] = {"ENCODED_DATA", "DATABLKE"},
	[HFC_BLOCK_LEAF_INDEX] = {"LEAF_INDEX", "IDXLEAF2"},
	[HFC_BLOCK_INTERMEDIATE_INDEX] = {"INTERMEDIATE_INDEX", "IDXINTE2"},
	[HFC_BLOCK_ROOT_INDEX] = {"ROOT_INDEX", "IDXROOT2"},
	[HFC_BLOCK_BLOOM_CHUNK] = {"BLOOM_CHUNK", "BLMFBLK2"},
	[HFC_BLOCK_GENERAL_BLOOM_META] = {"GENERAL_BLOOM_META", "BLMFMET2"},
	[HFC_BLOCK_DELETE_FAMILY_BLOOM_META] = {"DELETE_FAMILY_BLOOM_META", "DFBLMET2"},
	[HFC_BLOCK_META] = {"META", "METABLKc"},
	[HFC_BLOCK_FILE_INFO] = {"FILE_INFO", "FILEINF2"},
	[HFC_BLOCK_TRAILER] = {"TRAILER", "TRABLK\"$"},
	[HFC_BLOCK_INDEX_V1] = {"INDEX_V1", "IDXBLK)+"},
};

const char *hfc_block_type_name(enum hfc_block_type type)
{
	return types[type].name;
}

const char *hfc_block_magic(enum hfc_block_type type)
{
	return types[type].magic;
}

int hfc_block_type_of(const uint8_t *magic)
{
	for (int type = 0; type < HFC_BLOCK_TYPE_COUNT; type++)
		if (!memcmp(magic, types[type].magic, HFC_MAGIC_SIZE))
			return type;
	return -EBADMSG;
}
