/* The kinds of block in an HFile. The numbers are stored in persistent caches. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	HFC_MAGIC_SIZE = 8
};

enum hfc_block_type {
	HFC_BLOCK_DATA,
	HFC_BLOCK_ENCODED_DATA,
	HFC_BLOCK_LEAF_INDEX,
	HFC_BLOCK_INTERMEDIATE_INDEX,
	HFC_BLOCK_ROOT_INDEX,
	HFC_BLOCK_BLOOM_CHUNK,
	HFC_BLOCK_GENERAL_BLOOM_META,
	HFC_BLOCK_DELETE_FAMILY_BLOOM_META,
	HFC_BLOCK_META,
	HFC_BLOCK_FILE_INFO,
	HFC_BLOCK_TRAILER,
	HFC_BLOCK_INDEX_V1,
	HFC_BLOCK_TYPE_COUNT,
};

static inline bool hfc_block_is_data(enum hfc_block_type type)
{
	return type <= HFC_BLOCK_ENCODED_DATA;
}

/* HBase's name: "DATA", "LEAF_INDEX". */
const char *hfc_block_type_name(enum hfc_block_type type);

/* The HFC_MAGIC_SIZE bytes that start such a block. */
const char *hfc_block_magic(enum hfc_block_type type);

/* Reads HFC_MAGIC_SIZE bytes. Returns their type, or -EBADMSG. */
int hfc_block_type_of(const uint8_t *magic);
