/* Index blocks without their keys, and the pool that keeps them. Private to the locator. */
#pragma once

#include <glib.h>

#include "codecs/bytes.h"

enum {
	HFC_INDEX_POOL_BYTES = 12 << 20,
	HFC_INDEX_ENTRIES_MAX = 1 << 19, /* in one block, which then takes half of the pool */
};

struct hfc_extent {
	uint64_t offset;
	uint32_t size;
} __attribute__((packed, aligned(4)));

static inline uint64_t hfc_extent_end(struct hfc_extent extent)
{
	return extent.offset + extent.size;
}

struct hfc_index_key {
	uint64_t file, offset;
};

/* Never changed once decoded, and counted by references. */
struct hfc_decoded_index {
	struct hfc_index_key key;
	GList recency; /* under the pool's lock */
	uint32_t count;
	/* In order, apart, and wholly before the index block itself, so no index can loop. */
	struct hfc_extent children[];
};

/* Both return NULL if the payload is damaged or past a limit. */
struct hfc_decoded_index *hfc_index_decode_root(struct hfc_index_key key, struct hfc_bytes payload,
						uint32_t count);
struct hfc_decoded_index *hfc_index_decode(struct hfc_index_key key, struct hfc_bytes payload);

void hfc_index_release(struct hfc_decoded_index *index);
typedef struct hfc_decoded_index hfc_decoded_index;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hfc_decoded_index, hfc_index_release)

/* Returns a new reference, or NULL. */
struct hfc_decoded_index *hfc_index_pool_find(struct hfc_index_key key);

/* Takes a reference of its own, and drops the least recently used blocks to make room. */
void hfc_index_pool_add(struct hfc_decoded_index *index);

size_t hfc_index_pool_bytes(void);
