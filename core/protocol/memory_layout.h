/*
 * The layout of the cache's shared memory. Needs only libc.
 *
 *   header | shard headers | for each shard: segments, content ids, buckets, chunks | RAM segments
 *
 * A record describes one entry. Records are appended to chunks, and a chunk belongs to one segment
 * until that segment is freed. While a record is live, neither its bytes nor the fields that locate
 * and identify them change: an entry that moves gets another record. The buckets only suggest
 * records, so correctness does not depend on the order in which they are seen.
 *
 * One thread at a time writes a shard. Any number of threads and processes read it without a lock:
 *
 *   writer                                       reader
 *   W1 give the chunk a new sequence number      R1 load the sequence number (acquire)
 *   W2 write the bytes and the record            R2 load `live` (acquire); fail if it is clear
 *   W3 set `live` (release)                      R3 load the record, check bounds, copy the bytes
 *   W4 clear `live`, then a full fence           R4 acquire fence
 *   W5 reuse the content slot, chunk or bytes    R5 fail unless `live` and the number are unchanged
 *
 * R2 reading W3 puts W2 before R3, so the reader sees nothing too old. If R3 saw any effect of W5,
 * the two fences put W4 before R5, which then sees `live` clear, or set again after another W1. On
 * arm64 the fence of W4 is DMB ISH, and R4 is DMB ISHLD, which orders the vector loads of memcpy()
 * too. Sequence numbers come from a counter that outlives the daemon, so a reader is misled only if
 * it is suspended between R1 and R5 for an exact multiple of 2^32 chunk allocations.
 *
 * The daemon's readers cannot retract a reply, so they pin: they increment the segment's pin count
 * and then do R5, while the writer does W4 and then loads the count. All four operations are
 * sequentially consistent, so at least one side sees the other.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "core/protocol/access_state.h"
#include "core/protocol/entry.h"

/* GCC warns that its thread sanitizer ignores fences. Those here order accesses to atomics. */
#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wtsan"
#endif

/* "hfcmem" and a version, which changes with the layout of anything in the memory. */
constexpr uint64_t HFC_MEMORY_MAGIC = 0x6866636d656d0004;

/* Map the memory at a multiple of this, or the kernel cannot use the daemon's huge pages. */
constexpr size_t HFC_HUGE_PAGE = 2 << 20;

enum {
	HFC_SHARDS_MAX = 64,
	HFC_CHUNK_RECORDS = 5,
	HFC_CONTENT_SLOTS_MAX = 1 << 21,
	HFC_SEGMENT_SHIFT_MAX = 21, /* log2 of the size of the largest segment */
	HFC_RAM_BUCKET_SLOTS = 5,
	HFC_DEVICE_BUCKET_SLOTS = 12,
};

/* Where an entry's bytes are. Each medium has its own segments and its own hash table. */
enum hfc_medium {
	HFC_RAM,
	HFC_DEVICE,
	HFC_MEDIUM_COUNT,
};

/* A struct hfc_entry in 24 bytes. Only the first word changes once the record is live. */
union hfc_record {
	uint64_t words[3]; /* each is stored and loaded atomically */
	struct [[gnu::packed]] {
		uint64_t live : 1;
		uint64_t type : 4, codec : 3, priority : 2;
		uint64_t is_copy : 1, has_copy : 1, charged_to_l1 : 1;
		uint64_t write_pending : 1, prefetched : 1, decrypted : 1;
		uint64_t content_slot : 21; /* an index into the shard's content ids */
		uint64_t block_length : 27;

		uint64_t start : 43;
		uint64_t length_less_1 : 20, stored_length_less_1 : 20;
		uint64_t low_address : 18;    /* the rest of the address, in units of 8 bytes */
		uint64_t block_distance : 27; /* HFC_PADDING_MAX - block_offset */
	};
};

/* Record n is records[n % HFC_CHUNK_RECORDS] of chunk n / HFC_CHUNK_RECORDS. Chunk 0 is unused. */
struct hfc_chunk {
	_Atomic uint32_t sequence_number;
	_Atomic uint32_t location; /* 2 * (address >> HFC_SEGMENT_SHIFT_MAX) + medium */
	union hfc_record records[HFC_CHUNK_RECORDS];
};

/* Which bytes the entry in a RAM slot holds, approximately. See index_search.h. */
union hfc_slot_filter {
	uint32_t word;
	struct {
		uint16_t tag;
		uint8_t first_step, last_step;
	};
};

/*
 * One cache line of a hash table. A RAM bucket spends 13 bytes on each slot, so that a hit can
 * prefetch the entry's bytes together with its record. A device bucket spends 5.
 */
struct hfc_bucket {
	union {
		_Atomic uint32_t records[HFC_DEVICE_BUCKET_SLOTS]; /* 0 in a free slot */
		struct {
			uint32_t reserved_for_records[HFC_RAM_BUCKET_SLOTS];
			_Atomic uint32_t filters[HFC_RAM_BUCKET_SLOTS];
			_Atomic uint32_t address_hints[HFC_RAM_BUCKET_SLOTS];
		} ram;
		struct {
			uint32_t reserved_for_records[HFC_DEVICE_BUCKET_SLOTS];
			_Atomic uint8_t tags[HFC_DEVICE_BUCKET_SLOTS];
		} device;
	};
	_Atomic uint32_t overflow_count; /* of entries that skipped this bucket when it was full */
};

/* Fixed when the memory is created. Each array is sparse, so unused elements cost nothing. */
struct hfc_geometry {
	uint64_t size;
	uint64_t regions_offset, region_size; /* each shard has one region */
	uint64_t ram_offset, ram_size;

	/* Within a region, which starts with the shard's segment tables. */
	uint64_t content_ids_offset, buckets_offset[HFC_MEDIUM_COUNT], chunks_offset;
	uint32_t max_contents, max_buckets[HFC_MEDIUM_COUNT], max_records;

	uint32_t shard_count; /* a power of 2 */
	uint16_t segment_shift[HFC_MEDIUM_COUNT];
	uint64_t device_size, engine_hash;
};

struct hfc_shard_header {
	/* Read by every lookup, and seldom changed. */
	alignas(128) _Atomic uint32_t bucket_count[HFC_MEDIUM_COUNT];
	_Atomic uint32_t levels[HFC_MEDIUM_COUNT]; /* in search order: level + 1 in each nibble */
	_Atomic uint32_t rebuild_count[HFC_MEDIUM_COUNT]; /* odd while the table is being rebuilt */
	_Atomic uint32_t tick;				  /* the clock of the access states */

	/* For the daemon and its successor. */
	alignas(128) _Atomic uint32_t record_being_added;
	_Atomic uint32_t record_being_removed;
	uint32_t last_sequence_number;
	uint32_t chunk_limit;			  /* no chunk from this one on is in use */
	uint32_t segment_limit[HFC_MEDIUM_COUNT]; /* no segment after this one has been used */
	uint32_t summary_in_flight;		  /* the segment whose summary is being written */
	uint64_t eviction_count[HFC_TIER_COUNT];
	float uncompressed_share; /* of the adaptive inserts; 0 if there has been none */
};

struct hfc_memory_header {
	uint64_t magic;
	_Atomic uint64_t abandoned; /* this and `magic` keep their offsets in every version */
	struct hfc_geometry geometry;
	struct hfc_shard_header shards[HFC_SHARDS_MAX];
	uint32_t frame_limit; /* no RAM segment from this one on has pages */
};

static_assert(sizeof(union hfc_record) == 24 && sizeof(struct hfc_chunk) == 128 &&
		      sizeof(struct hfc_bucket) == 64 && sizeof(struct hfc_shard_header) == 256 &&
		      sizeof(struct hfc_memory_header) == 256 + 256 * HFC_SHARDS_MAX,
	      "shared with other builds");
static_assert(HFC_BLOCK_TYPE_COUNT <= 16 && HFC_CODEC_COUNT <= 8, "the widths in a record");

/* One process's mapping of the memory. Its geometry is a checked, private copy. */
struct hfc_memory_map {
	struct hfc_memory_header *header;
	uint8_t *regions, *ram;
	_Atomic hfc_access_state *access_states; /* max_records for each shard, in another memfd */
	struct hfc_geometry geometry;
	uint32_t hint_shift; /* an address hint is the address >> hint_shift */
};

/* Returns false unless the two mappings have this version's layout. */
[[nodiscard]] bool hfc_map_open(struct hfc_memory_map *map, const void *tiers, size_t tiers_size,
				void *access_states, size_t access_states_size);

static inline void *hfc_map_get_array(const struct hfc_memory_map *map, uint32_t shard_index,
				      uint64_t offset_in_region)
{
	return map->regions + shard_index * map->geometry.region_size + offset_in_region;
}

static inline struct hfc_bucket *hfc_map_get_buckets(const struct hfc_memory_map *map,
						     uint32_t shard_index, enum hfc_medium medium)
{
	return hfc_map_get_array(map, shard_index, map->geometry.buckets_offset[medium]);
}

static inline struct hfc_chunk *hfc_map_get_chunks(const struct hfc_memory_map *map,
						   uint32_t shard_index)
{
	return hfc_map_get_array(map, shard_index, map->geometry.chunks_offset);
}

static inline _Atomic uint64_t *hfc_map_get_content_ids(const struct hfc_memory_map *map,
							uint32_t shard_index)
{
	return hfc_map_get_array(map, shard_index, map->geometry.content_ids_offset);
}

static inline _Atomic hfc_access_state *hfc_map_get_access_states(const struct hfc_memory_map *map,
								  uint32_t shard_index)
{
	return map->access_states + (size_t)shard_index * map->geometry.max_records;
}

/* Records a hit. `block_start` is the file offset of the entry's block. */
static inline void hfc_map_record_access(const struct hfc_memory_map *map, uint32_t shard_index,
					 uint32_t record, uint64_t block_start)
{
	uint32_t now =
		atomic_load_explicit(&map->header->shards[shard_index].tick, memory_order_relaxed);
	hfc_access_record_hit(&hfc_map_get_access_states(map, shard_index)[record], now,
			      (uint32_t)block_start);
}

/* The hit path is inlined, so that it makes no call but memcpy(). */
#define HFC_INLINE [[gnu::always_inline]] static inline

/* R4 and R5. */
HFC_INLINE bool hfc_map_is_current(const struct hfc_memory_map *map,
				   const struct hfc_entry_snapshot *snapshot)
{
	const struct hfc_chunk *chunk = &hfc_map_get_chunks(
		map, snapshot->shard_index)[snapshot->record / HFC_CHUNK_RECORDS];
	const union hfc_record *shared = &chunk->records[snapshot->record % HFC_CHUNK_RECORDS];
	atomic_thread_fence(memory_order_acquire);
	union hfc_record record = {{__atomic_load_n(&shared->words[0], __ATOMIC_SEQ_CST)}};
	return record.live && atomic_load(&chunk->sequence_number) == snapshot->sequence_number;
}

HFC_INLINE struct hfc_entry hfc_decode_record(union hfc_record record, uint32_t location,
					      uint64_t content)
{
	return (struct hfc_entry){
		.content = content,
		.start = record.start,
		.address = ((uint64_t)(location / 2) << HFC_SEGMENT_SHIFT_MAX) +
			   (uint64_t)record.low_address * 8,
		.length = record.length_less_1 + 1,
		.stored_length = record.stored_length_less_1 + 1,
		.block_offset = HFC_PADDING_MAX - (int32_t)record.block_distance,
		.block_length = record.block_length,
		.type = record.type,
		.codec = record.codec,
		.priority = record.priority,
		.on_device = location % 2 == HFC_DEVICE,
		.compressed = record.stored_length_less_1 < record.length_less_1,
		.is_copy = record.is_copy,
		.has_copy = record.has_copy,
		.charged_to_l1 = record.charged_to_l1,
		.write_pending = record.write_pending,
		.prefetched = record.prefetched,
		.decrypted = record.decrypted,
	};
}

/* R1 to R5, without the bytes. `number` is below max_records. False unless the record is live. */
HFC_INLINE bool hfc_map_load_snapshot(const struct hfc_memory_map *map, uint32_t shard_index,
				      uint32_t number, struct hfc_entry_snapshot *snapshot)
{
	const struct hfc_chunk *chunk =
		&hfc_map_get_chunks(map, shard_index)[number / HFC_CHUNK_RECORDS];
	const uint64_t *words = chunk->records[number % HFC_CHUNK_RECORDS].words;
	snapshot->shard_index = shard_index;
	snapshot->record = number;
	snapshot->sequence_number =
		atomic_load_explicit(&chunk->sequence_number, memory_order_acquire);

	union hfc_record record;
	record.words[0] = __atomic_load_n(&words[0], __ATOMIC_ACQUIRE);
	record.words[1] = __atomic_load_n(&words[1], __ATOMIC_RELAXED);
	record.words[2] = __atomic_load_n(&words[2], __ATOMIC_RELAXED);
	if (!record.live || record.content_slot >= map->geometry.max_contents)
		return false;

	const _Atomic uint64_t *content =
		&hfc_map_get_content_ids(map, shard_index)[record.content_slot];
	snapshot->entry = hfc_decode_record(
		record, atomic_load_explicit(&chunk->location, memory_order_relaxed),
		atomic_load_explicit(content, memory_order_relaxed));
	return hfc_map_is_current(map, snapshot);
}
