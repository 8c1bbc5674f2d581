/*
 * The two-tier block cache. It maps (content id, any offset) to the entry that holds that byte.
 * A content id names one sequence of bytes permanently, and is never 0. Thread-safe.
 *
 * lifecycle.c, read.c, insert.c, content_operations.c and inheritance.c implement it. shard.h has
 * its state.
 */
#pragma once

#include <stddef.h>

#include "core/base/error.h"
#include "core/protocol/entry.h"
#include "core/protocol/stripe_layout.h"

struct hfc_cache;

/* The index of a device may use 1 byte of RAM for this many bytes of the device. */
constexpr int HFC_DEVICE_BYTES_PER_INDEX_BYTE = 200;

struct hfc_cache_settings {
	uint64_t l1_size, l2_size;
	const char *l2_engine;
	uint64_t write_queue_size;
	double share[HFC_PRIORITY_COUNT];
	bool force_memory;	/* memory blocks are evicted last, whatever their share */
	bool persist_decrypted; /* the plaintext of encrypted files may reach a device */
	uint32_t shard_count;	/* for tests: a power of 2, or 0 to derive it from the sizes */
};

/* The memfds that hold the RAM tiers with the index, and the access states that clients update. */
struct hfc_cache_memory {
	int tiers_fd, access_states_fd;
};

/*
 * `memory` holds the descriptors of an earlier cache whose process has ended in any way, or -1s.
 * Their valid entries are kept, even if the sizes differ. On success it holds the descriptors now
 * in use, which the cache owns; it has closed any others. Entries on a device are recovered in the
 * background.
 */
int hfc_cache_open(const struct hfc_cache_settings *settings, struct hfc_cache_memory *memory,
		   struct hfc_cache **opened, struct hfc_error *error);

/* Checks the sizes, and the cache files as hfc_engine_validate() does. It changes nothing. */
int hfc_validate_cache(const struct hfc_cache_settings *settings, bool may_be_in_use,
		       struct hfc_error *error);

/*
 * Interrupts recovery, writes what is queued, and frees the cache. The memory remains valid for a
 * successor. No entry may be pinned.
 */
void hfc_cache_close(struct hfc_cache *cache);

/* Saves as hfc_cache_close() does, but other threads may go on reading and inserting. */
void hfc_cache_stop_writeback(struct hfc_cache *cache);

/*
 * Waits for recovery to end, for what was queued before the call to be written, and for the tiers
 * to be within their sizes. It does not wait for a device that has failed, or for more than 15 s
 * each for the blocks and their summaries. Do not call it once writeback has been stopped.
 */
void hfc_cache_flush(struct hfc_cache *cache);

/* Tells clients that no daemon will maintain this memory again. Call before the last close. */
void hfc_cache_abandon(struct hfc_cache *cache);

/* As hfc_engine_export_descriptors(). Returns -ENODEV if L2 has no device. */
int hfc_cache_lend_device(struct hfc_cache *cache, struct hfc_engine_descriptors *descriptors);

/*
 * An entry, as one of the daemon's readers sees it. A large block is split into several entries,
 * each of which names the whole block: count one lookup for them all.
 */
struct hfc_entry_handle {
	struct hfc_range cached_range; /* the block and its padding */
	struct hfc_range block;	       /* within `cached_range`, unless the block was split */
	enum hfc_block_type type;
	enum hfc_tier tier;
	const uint8_t *bytes; /* those of `cached_range`, while it is pinned */

	struct hfc_handle_state { /* private to the cache */
		uint64_t content;
		uint32_t shard_index, record, sequence_number;
		_Atomic uint32_t *pin_count;
		void *buffer;
	} state;
};

/*
 * Of the entries that hold `offset`, finds the one that reaches furthest. It does no I/O, and
 * waits only while a shard rebuilds a hash table.
 */
bool hfc_cache_find(struct hfc_cache *cache, uint64_t content, uint64_t offset,
		    struct hfc_entry_handle *handle);

/*
 * Makes handle->bytes valid until hfc_cache_unpin(). For a device it calls hfc_will_block(), reads
 * and verifies. False is a miss: the entry is gone, or its cache file has failed or is overloaded.
 */
bool hfc_cache_pin(struct hfc_cache *cache, struct hfc_entry_handle *handle);
void hfc_cache_unpin(struct hfc_cache *cache, struct hfc_entry_handle *handle);

/* Tells eviction that a reader used this pinned entry. Not for the use it was read ahead for. */
void hfc_cache_record_access(struct hfc_cache *cache, const struct hfc_entry_handle *handle);

/* What eviction knows about a block, in terms that hold in any shard. See access_state.h. */
struct hfc_access_history {
	uint16_t age; /* in ticks */
	uint8_t use_count, interval;
	bool is_multi;
};

enum hfc_admission {
	HFC_ADMIT_READ,	 /* a reader missed it */
	HFC_ADMIT_SCAN,	 /* a sequential reader did: L2 takes it into idle space, or on a repeat */
	HFC_ADMIT_WRITE, /* it was just written, and is treated like one just read */
	HFC_ADMIT_PREFETCH,  /* waits for the write queue; -ENOSPC rather than evict hot blocks */
	HFC_ADMIT_INHERITED, /* a compaction wrote it; it starts with `history`, and is no use */
};

/*
 * Limits the total time that one writer's inserts wait for the write queue: 2 s, plus 1/32 of the
 * time since its first insert. Initially zero-filled. It has one user at a time.
 */
struct hfc_wait_budget {
	int64_t start_time, total_wait_time;
};

struct hfc_insert {
	uint64_t content;
	struct hfc_range cached_range, block; /* at most HFC_PADDING_MAX apart on each side */
	const uint8_t *bytes;		      /* those of `cached_range` */
	enum hfc_block_type type;
	enum hfc_admission admission;
	struct hfc_access_history history; /* with HFC_ADMIT_INHERITED */
	enum hfc_codec codec;		   /* applied later, on another thread */
	/*
	 * The codec is applied only once L2 runs short of space, and the insert waits for the
	 * compression of earlier blocks rather than fail. See adaptive_compression.h.
	 */
	bool is_adaptive;
	float uncompressed_share; /* of a full offheap cache, for copies of hot blocks; or 0 */
	struct hfc_wait_budget *wait_budget; /* or nullptr, which limits only each single wait */
	bool in_memory;
	bool is_cold;
	bool decrypted; /* -EPERM unless hfc_cache_accepts_decrypted() */
};

/* Whether L2 would admit prefetched data blocks now. */
bool hfc_cache_can_prefetch(struct hfc_cache *cache, bool in_memory);

/* Whether L2 has enough free or demoted space for a paused prefetch to resume. */
bool hfc_cache_has_idle_space(struct hfc_cache *cache);

/* Whether the plaintext of an encrypted file may be cached. */
bool hfc_cache_accepts_decrypted(const struct hfc_cache *cache);

/*
 * Copies the block in; it can be found at once. The caller never evicts or compacts. If it is ahead
 * of the background threads that do, it waits for them, but only prefetched and inherited blocks
 * wait for a device. If the block is cached already, the longer entry stays, unless its cache file
 * has failed. Entries may overlap.
 */
int hfc_cache_insert(struct hfc_cache *cache, const struct hfc_insert *insert);

/*
 * Each takes time in proportion to the content's entries, and holds for a successor that inherits
 * the memory. Without it, a device's entries are recovered as their summaries list them. Those are
 * rewritten in the next round of writeback; after hfc_cache_drop(), only out of spare write credit
 * or in the last 2 s of hfc_cache_close(). A close during recovery loses the change for the
 * segments that are yet to be read.
 */
void hfc_cache_drop(struct hfc_cache *cache, uint64_t content);
void hfc_cache_drop_data(struct hfc_cache *cache, uint64_t content);
void hfc_cache_drop_range(struct hfc_cache *cache, uint64_t content, struct hfc_range range);
void hfc_cache_set_in_memory(struct hfc_cache *cache, uint64_t content, bool in_memory);

/*
 * Rewrites each summary that lists a removed entry, so that no recovery finds one. Waits for up to
 * 10 s. After that, or if a cache file has failed, it logs a warning and writeback does the rest.
 */
void hfc_cache_persist_removals(struct hfc_cache *cache);

/*
 * A demoted block is evicted before any other, whatever its priority, and leaves no ghost entry.
 * A hit makes it an ordinary block again. This demotes the blocks that the content has now.
 * Demoted and cold blocks stay so for a successor that inherits the memory, but not on a device
 * that is recovered from its summaries. See demotion.h for blocks that are widely scattered.
 */
void hfc_cache_demote(struct hfc_cache *cache, uint64_t content);

/*
 * The data blocks of a cold content are evicted next after demoted blocks, even if they are hit.
 * This applies to those that it has now; see also `is_cold` in struct hfc_insert.
 */
void hfc_cache_set_cold(struct hfc_cache *cache, uint64_t content, bool is_cold);

struct hfc_cached_block {
	struct hfc_range range;
	struct hfc_access_history history;
	uint16_t access_state; /* private to the cache */
	bool is_unused;	       /* written, prefetched or scanned, and not hit since */
};

/* Returns the content's data blocks that are not demoted, by offset. Free them with g_free(). */
struct hfc_cached_block *hfc_cache_list_data_blocks(struct hfc_cache *cache, uint64_t content,
						    size_t *count);

/*
 * Demotes a listed block in constant time, unless a reader has used it since it was listed. For the
 * next 20 s, the content's other data blocks may also be evicted before those of other contents.
 */
void hfc_cache_demote_idle_block(struct hfc_cache *cache, uint64_t content,
				 const struct hfc_cached_block *block);

/* Bytes are those of blocks as the file has them, without padding, each block counted once. */
struct hfc_usage {
	uint64_t blocks[HFC_BLOCK_TYPE_COUNT], bytes[HFC_BLOCK_TYPE_COUNT];
	uint64_t priority_bytes[HFC_PRIORITY_COUNT];
	uint64_t stored_bytes; /* their space: with padding and headers, compressed */
	uint64_t demoted_bytes;
	uint64_t evictions;
};

static inline void hfc_usage_add(struct hfc_usage *sum, const struct hfc_usage *usage)
{
	for (enum hfc_block_type type = 0; type < HFC_BLOCK_TYPE_COUNT; type++) {
		sum->blocks[type] += usage->blocks[type];
		sum->bytes[type] += usage->bytes[type];
	}
	for (enum hfc_priority priority = 0; priority < HFC_PRIORITY_COUNT; priority++)
		sum->priority_bytes[priority] += usage->priority_bytes[priority];
	sum->stored_bytes += usage->stored_bytes;
	sum->demoted_bytes += usage->demoted_bytes;
	sum->evictions += usage->evictions;
}

/* Returns whether the content with this `id` has any entry. */
bool hfc_cache_get_content_usage(struct hfc_cache *cache, uint64_t id, struct hfc_usage *usage);

/* Returns the `cached_range` of each of the content's entries, by start, to free with g_free(). */
struct hfc_range *hfc_cache_list_ranges(struct hfc_cache *cache, uint64_t content, size_t *count);

/* Returns the ids that have entries, to free with g_free(). */
uint64_t *hfc_cache_list_contents(struct hfc_cache *cache, size_t *count);

struct hfc_cache_status {
	struct hfc_usage tier[HFC_TIER_COUNT];
	uint64_t capacity[HFC_TIER_COUNT];
	uint64_t index_bytes, queued_bytes, pinned;
	uint64_t ram_compaction_bytes; /* copied to recover the space of removed entries */
	uint32_t shard_count;
	const char *engine; /* hfc_engine_description(), or "offheap" */
	bool persistent, recovering;
	bool device_failed; /* at least one cache file has failed */
};

/* Takes each shard's lock in turn, and constant time under it. */
void hfc_cache_get_status(struct hfc_cache *cache, struct hfc_cache_status *status);
