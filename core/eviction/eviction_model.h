/*
 * Decides which data entries of L2 are worth keeping. In each tick it samples entries and ghosts,
 * to estimate the hit density of each access state; nothing is tuned to a workload. As in HBase,
 * multi entries are protected up to their share, whatever the estimate. Not thread-safe.
 */
#pragma once

#include <stddef.h>

#include "core/protocol/access_state.h"

struct hfc_eviction_model;

struct hfc_entry_sample {
	uint32_t sequence_number; /* differs once the record holds another entry */
	uint32_t bytes; /* 0 until it reaches L2: its hits are observed, but it cannot be evicted */
	hfc_access_state state;
	bool is_unread_prefetch; /* it outranks single entries, but not multi entries */
	bool is_unreadable;	 /* its file is still being written, so hits are not observed */
};

/* The entries to sample. */
struct hfc_population {
	uint32_t record_count; /* records are numbered from 0 */
	/* Returns false unless the record holds a data entry of L2 that is not demoted. */
	bool (*sample_record)(void *context, uint32_t record, struct hfc_entry_sample *sample);
	void *context;
};

/* `now` is the tick that an earlier process had reached, or 0. */
[[nodiscard]] struct hfc_eviction_model *
hfc_eviction_model_new(uint64_t capacity, double multi_share, bool on_device, uint32_t now);
void hfc_eviction_model_free(struct hfc_eviction_model *model);

enum hfc_miss_source {
	HFC_MISS_OF_READ,
	HFC_MISS_OF_THROTTLED_READ, /* only a recent ghost makes it multi */
	HFC_MISS_OF_SCAN,
};

/* Returns the access state of an entry that enters L2. `hash` is of its key, and well mixed. */
hfc_access_state hfc_eviction_model_admit(struct hfc_eviction_model *model, uint64_t hash,
					  enum hfc_miss_source source);

/* Whether a miss is worth a write or compression only if its new state has HFC_ACCESS_MULTI. */
bool hfc_eviction_model_is_throttling(const struct hfc_eviction_model *model);

/* Call when an entry is evicted for space. */
void hfc_eviction_model_record_eviction(struct hfc_eviction_model *model, uint64_t hash,
					hfc_access_state state);

/* Call when `bytes` have been admitted. Returns the current tick. */
uint32_t hfc_eviction_model_advance(struct hfc_eviction_model *model, uint64_t bytes,
				    const struct hfc_population *population);

/* Adds to the bytes that a device has written beyond those of new blocks. */
void hfc_eviction_model_add_overhead(struct hfc_eviction_model *model, int64_t bytes);

/* Returns a score from 0 to 1, which every entry to keep has. Reclaim the lowest-scoring bytes. */
float hfc_eviction_model_get_score(const struct hfc_eviction_model *model, hfc_access_state state);

/* Returns a number that orders entries by how much they are worth keeping. */
float hfc_eviction_model_get_value(const struct hfc_eviction_model *model, hfc_access_state state);

/* Returns the size in bytes that the ghost table is given for `entry_count` entries. */
size_t hfc_eviction_model_get_ghost_target(const struct hfc_eviction_model *model,
					   size_t entry_count);

/* Returns the size in bytes that it has now. */
size_t hfc_eviction_model_get_ghost_size(const struct hfc_eviction_model *model);
