/*
 * The cache's private state. A shard is an independent cache for a part of the keys, with its own
 * lock, index, segments, eviction model and threads. Shards have only RAM frames, the write queue's
 * size, the engine and the compression pool in common.
 *
 * A shard's lock is never held during I/O, compression, a checksum or the copy of a large insert.
 * A hit waits for it only during the rebuild of a hash table. No thread holds two shards' locks.
 */
#pragma once

#include "core/base/lock.h"
#include "core/base/pool.h"
#include "core/cache/compression_candidates.h"
#include "core/cache/content_table.h"
#include "core/cache/index.h"
#include "core/cache/segment_store.h"
#include "core/eviction/eviction_model.h"

/* One of a shard's two threads. Both conditions use the shard's lock. */
struct hfc_shard_thread {
	pthread_t id;
	bool is_started, is_stopping;
	pthread_cond_t work_available, made_progress;
	uint64_t requested_pass, completed_pass;
};

struct hfc_shard {
	alignas(128) pthread_mutex_t lock;
	struct hfc_cache *cache;
	uint32_t number;
	struct hfc_shard_header *header;
	uint64_t capacity[HFC_TIER_COUNT];

	struct hfc_record_pool records;
	struct hfc_content_table contents;
	struct hfc_index index;
	struct hfc_segment_store ram, device;
	struct hfc_compression_candidates candidates;

	struct hfc_usage usage[HFC_TIER_COUNT];
	struct hfc_shard_totals {
		uint64_t pending_bytes;
		uint64_t memory_priority_bytes[HFC_TIER_COUNT];
		uint64_t prefetch_evictable_bytes; /* single blocks, which prefetch may replace */
		uint64_t saved_l1_bytes;	   /* the copies of L1's blocks on the device */
		uint64_t promoted_bytes;	   /* the copies of data blocks in RAM */
		uint64_t metadata_entry_count;
		uint64_t ram_compaction_bytes;
		uint64_t promotion_attempt_count;
	} totals;

	struct hfc_eviction_model *model;
	uint32_t last_scored_segment, last_surveyed_segment[HFC_MEDIUM_COUNT];
	int64_t compaction_deadline;	  /* the latest `input_deadline` of any content */
	uint32_t compression_expiry_tick; /* one fill after the last insert that had a codec */

	struct hfc_shard_thread reclaimer, writeback;
	uint32_t bytes_needed_without_eviction; /* by a prefetch that awaits the reclaimer */
	bool needs_maintenance;
	struct hfc_recovery *recovery; /* nullptr once it has ended */

	alignas(128) _Atomic uint64_t pinned_count; /* needs no lock */
};

struct hfc_cache {
	/* Constant once the cache is open. */
	struct hfc_cache_settings settings; /* without l2_engine */
	struct hfc_cache_memory memory;
	struct hfc_memory_map map;
	struct hfc_engine *engine; /* nullptr for offheap */
	struct hfc_frame_pool *frame_pool;
	struct hfc_pool *pool; /* for compression, checksums and warm restart */
	unsigned pool_size;
	uint32_t max_entry_length, max_metadata_entry_length; /* a longer block is split */
	uint32_t split_length;				      /* into entries of this length */
	uint32_t seal_threshold; /* a RAM segment of L2 is sealed at this fill */
	uint32_t shard_count;
	struct hfc_shard *shards;

	alignas(128) _Atomic uint32_t pending_segment_count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `shard` is the name of a new variable */
#define HFC_EACH_SHARD(shard, cache)                                                               \
	for (struct hfc_shard *shard = (cache)->shards;                                            \
	     shard < (cache)->shards + (cache)->shard_count; shard++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool hfc_shard_has_device(const struct hfc_shard *shard)
{
	return shard->cache->engine;
}

static inline uint32_t hfc_shard_get_tick(const struct hfc_shard *shard)
{
	return atomic_load_explicit(&shard->header->tick, memory_order_relaxed);
}

static inline struct hfc_segment_store *hfc_shard_get_l2_store(struct hfc_shard *shard)
{
	return hfc_shard_has_device(shard) ? &shard->device : &shard->ram;
}

static inline struct hfc_segment_store *hfc_shard_get_store(struct hfc_shard *shard,
							    const struct hfc_entry *entry)
{
	return entry->on_device ? &shard->device : &shard->ram;
}

static inline uint8_t *hfc_get_ram_bytes(const struct hfc_cache *cache,
					 const struct hfc_entry *entry)
{
	return cache->map.ram + entry->address;
}

/* Returns the frame of an entry in RAM. Needs no lock. */
static inline struct hfc_frame *hfc_get_frame(const struct hfc_shard *shard,
					      const struct hfc_entry *entry)
{
	return &shard->ram.frames[entry->address >> shard->ram.shift];
}

/* These three are called without the lock. `run` receives the shard. */
int hfc_shard_start_thread(struct hfc_shard *shard, struct hfc_shard_thread *thread,
			   const char *name, void *(*run)(void *));
void hfc_shard_request_stop(struct hfc_shard *shard, struct hfc_shard_thread *thread);
void hfc_shard_join_thread(struct hfc_shard_thread *thread);

/* Call the rest with the lock held. */

/* Asks the thread for another pass over its work. Returns the number of that pass. */
uint64_t hfc_shard_request_pass(struct hfc_shard_thread *thread);
void hfc_shard_wait_for_pass(struct hfc_shard *shard, struct hfc_shard_thread *thread,
			     uint64_t pass);

/* Waits until the thread has finished another step. Returns false once `deadline` has passed. */
bool hfc_shard_wait_for_progress(struct hfc_shard *shard, struct hfc_shard_thread *thread,
				 int64_t deadline);

/* Records that an L1 segment, or with 0 every one, has blocks without a copy on the device. */
void hfc_shard_schedule_l1_save(struct hfc_shard *shard, uint32_t segment);
