/*
 * Chooses which segment to reclaim, and which of its entries to keep. Data blocks follow the
 * eviction model, but memory blocks are kept within their share. Every other queue is FIFO, with a
 * second chance for entries that were hit. Call with the shard's lock held.
 */
#pragma once

#include "core/cache/shard.h"

/* Whether a data block that is not multi costs more to admit than it is expected to earn. */
bool hfc_is_insert_throttled(const struct hfc_shard *shard, const struct hfc_insert *insert);

/* Returns the state of a new entry. It has HFC_ACCESS_MULTI if the block was evicted recently. */
hfc_access_state hfc_create_admission_state(struct hfc_shard *shard, const struct hfc_entry *entry,
					    const struct hfc_insert *insert);

/* Returns the state of a recovered entry, of whose history only the priority is known. */
hfc_access_state hfc_restore_access_state(const struct hfc_shard *shard,
					  const struct hfc_entry *entry);

/* Call when L2 has admitted the entry. Its bytes advance the model's clock, unless inherited. */
void hfc_advance_eviction_clock(struct hfc_shard *shard, const struct hfc_entry *entry);

/* Returns the segment of L2 to reclaim next, or 0 if there is none. */
uint32_t hfc_select_victim(struct hfc_shard *shard);

/*
 * Seals the segment and evicts the entries not worth moving. That frees at least an eighth of it,
 * unless it holds protected memory blocks.
 */
void hfc_evict_from_victim(struct hfc_shard *shard, struct hfc_segment_store *store,
			   uint32_t segment);

/* If the entry has been hit, raises it from single to multi and ends its demotion. */
void hfc_apply_entry_hits(struct hfc_shard *shard, uint32_t record);

/* Does that for each entry of the segment. Returns whether any is multi. */
bool hfc_apply_client_hits(struct hfc_shard *shard, struct hfc_segment_store *store,
			   uint32_t segment);

/* Does that for the next few segments of each medium, so that prefetch does not evict hot blocks.
 */
void hfc_survey_client_hits(struct hfc_shard *shard);
