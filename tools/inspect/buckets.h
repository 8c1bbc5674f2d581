/*
 * What HBase's BucketCache would make of some blocks. It cuts its space into buckets of four times
 * the largest slot size, and each bucket into slots of one size. A block takes the smallest slot
 * that holds it, and is not cached if there is none.
 */
#pragma once

#include "tools/inspect/sizes.h"

enum {
	HFC_SLOT_SIZES_MAX = 14
};

/* A value of hbase.bucketcache.bucket.sizes, the smallest first. */
struct hfc_slot_sizes {
	unsigned count;
	uint64_t sizes[HFC_SLOT_SIZES_MAX];
};

extern const struct hfc_slot_sizes hfc_default_slots;

struct hfc_fit {
	double waste;	    /* the share of the space taken that holds no block */
	uint64_t too_large; /* blocks */
};

/* `blocks` are sized as HBase caches them: a header and the unpacked payload. */
struct hfc_fit hfc_slots_fit(const struct hfc_slot_sizes *slots, const struct hfc_sizes *blocks);

/* The fewest sizes that waste nearly as little as any can. */
struct hfc_slot_sizes hfc_slots_best(const struct hfc_sizes *blocks);
