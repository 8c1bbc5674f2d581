/* Inserts a block: splits it into entries, selects a queue for each, and copies its bytes there. */
#include <errno.h>

#include "core/base/blocking.h"
#include "core/base/counters.h"
#include "core/cache/adaptive_compression.h"
#include "core/cache/capacity.h"
#include "core/cache/device_io.h"
#include "core/cache/entries.h"
#include "core/cache/ram_allocation.h"
#include "core/cache/split_entries.h"
#include "core/cache/victim_selection.h"

constexpr int64_t TYPICAL_BLOCK_SIZE = 64 << 10;

/* For each shard. It is more than the eviction of a segment frees. */
constexpr int64_t MIN_IDLE_BYTES = 8 << 20;

constexpr int64_t PREFETCH_QUEUE_TIMEOUT = 2 * HFC_ENGINE_DEADLINE;
constexpr int64_t INHERITED_QUEUE_TIMEOUT = 250 * HFC_MILLISECOND;

/* Compression does no I/O, so only a starved CPU makes an insert wait this long. */
constexpr int64_t COMPRESSION_TIMEOUT = 2 * HFC_SECOND;

/* See struct hfc_wait_budget. */
constexpr int64_t INITIAL_WAIT_BUDGET = 2 * HFC_SECOND;
constexpr int64_t WAIT_BUDGET_DIVISOR = 32;

/* Whether a duplicate, which may be 0, is as long as the new entry and can be read. */
static bool is_redundant(const struct hfc_shard *shard, uint32_t duplicate,
			 const struct hfc_entry *entry)
{
	if (!duplicate)
		return false;
	struct hfc_entry existing = hfc_get_entry(shard, duplicate);
	return existing.length >= entry->length &&
	       (!existing.on_device ||
		hfc_store_is_available(&shard->device,
				       hfc_store_find_segment(&shard->device, existing.address)));
}

/* Writeback takes only sealed segments, and in a small L2 the open one alone may fill the queue. */
static void wake_writeback(struct hfc_shard *shard)
{
	if (hfc_does_open_segment_fill_queue(shard))
		hfc_store_seal(&shard->ram, HFC_QUEUE_WRITE_PENDING);
	pthread_cond_signal(&shard->writeback.work_available);
}

/* Returns how long an insert of a data block may wait for the write queue. */
static int64_t get_queue_timeout(const struct hfc_shard *shard, const struct hfc_insert *insert)
{
	if (insert->admission == HFC_ADMIT_PREFETCH)
		return PREFETCH_QUEUE_TIMEOUT;
	bool is_inherited = insert->admission == HFC_ADMIT_INHERITED;
	if (hfc_shard_has_device(shard))
		return is_inherited ? INHERITED_QUEUE_TIMEOUT : 0;
	return is_inherited || insert->is_adaptive ? COMPRESSION_TIMEOUT : 0;
}

/* The result may be negative. The first call starts the budget. */
static int64_t get_remaining_wait_time(struct hfc_wait_budget *budget, int64_t now)
{
	budget->start_time = budget->start_time ?: now;
	return INITIAL_WAIT_BUDGET + (now - budget->start_time) / WAIT_BUDGET_DIVISOR -
	       budget->total_wait_time;
}

static bool should_wait_for_queue(const struct hfc_shard *shard, const struct hfc_entry *entry,
				  const struct hfc_insert *insert)
{
	if (shard->writeback.is_stopping ||
	    (hfc_shard_has_device(shard) && !hfc_is_device_usable(shard->cache)))
		return false;
	/* Blocks that wait uncompressed would evict several times their final size. */
	bool limits_backlog = insert->is_adaptive || entry->is_inherited;
	return hfc_is_write_queue_full(shard, entry) ||
	       (limits_backlog && hfc_is_compression_behind(shard));
}

static void wait_for_write_queue(struct hfc_shard *shard, const struct hfc_entry *entry,
				 const struct hfc_insert *insert)
{
	struct hfc_wait_budget *budget = insert->wait_budget;
	int64_t start_time = hfc_now(), timeout = get_queue_timeout(shard, insert);
	if (budget)
		timeout = MIN(timeout, get_remaining_wait_time(budget, start_time));
	if (timeout <= 0 || !should_wait_for_queue(shard, entry, insert))
		return;

	hfc_will_block();
	do {
		if (hfc_does_open_segment_fill_queue(shard))
			wake_writeback(shard);
	} while (hfc_shard_wait_for_progress(shard, &shard->writeback, start_time + timeout) &&
		 should_wait_for_queue(shard, entry, insert));
	if (budget)
		budget->total_wait_time += hfc_now() - start_time;
}

/* Returns an enum hfc_queue, or a negative errno. */
static int select_queue(const struct hfc_shard *shard, const struct hfc_entry *entry,
			enum hfc_admission admission, bool is_throttled, bool defers_compression)
{
	bool has_device = hfc_shard_has_device(shard);
	if (!hfc_block_is_data(entry->type))
		return HFC_QUEUE_METADATA;
	if (admission == HFC_ADMIT_PREFETCH && !hfc_may_prefetch(shard, entry))
		return -ENOSPC;
	if ((admission == HFC_ADMIT_SCAN || is_throttled) &&
	    !hfc_has_unclaimed_space(shard, entry) &&
	    (!has_device || hfc_get_index_load(shard) < 1))
		return HFC_QUEUE_SCAN_BUFFER;
	/* An entry that skips the queue is refused too, as the queue will soon free its space. */
	if (hfc_is_write_queue_full(shard, entry))
		return -ENOBUFS;
	if (has_device || (entry->codec && !defers_compression))
		return HFC_QUEUE_WRITE_PENDING;
	return hfc_select_data_queue(entry, HFC_QUEUE_ADMITTED);
}

/* An entry that holds more replaces one that holds less, and inherits its access state. */
static int publish_entry(struct hfc_shard *shard, const struct hfc_entry *entry,
			 hfc_access_state state)
{
	uint32_t duplicate = hfc_find_duplicate(shard, entry, false);
	if (is_redundant(shard, duplicate, entry))
		return 0;
	if (duplicate) {
		state = hfc_record_get_access_state(&shard->records, duplicate);
		hfc_remove_entry(shard, duplicate);
	}
	if (hfc_shard_has_device(shard))
		hfc_remove_redundant_parts(shard, entry);
	return hfc_add_entry(shard, entry, state) ? 0 : -ENOBUFS;
}

static int insert_entry(struct hfc_shard *shard, struct hfc_entry *entry, const uint8_t *bytes,
			const struct hfc_insert *insert)
{
	HFC_LOCKED(&shard->lock);
	if (is_redundant(shard, hfc_find_duplicate(shard, entry, false), entry))
		return 0;
	if (hfc_block_is_data(entry->type))
		wait_for_write_queue(shard, entry, insert);
	bool defers_compression =
		insert->is_adaptive && entry->codec && hfc_should_defer_compression(shard);

	hfc_access_state state = hfc_create_admission_state(shard, entry, insert);
	/* A block that is scanned again enters L2 as if read once, so it evicts no multi block. */
	enum hfc_admission admission = insert->admission;
	if (admission == HFC_ADMIT_SCAN && state & HFC_ACCESS_MULTI) {
		admission = HFC_ADMIT_READ;
		state &= ~HFC_ACCESS_MULTI;
	}
	if (state & HFC_ACCESS_MULTI && entry->priority == HFC_SINGLE)
		entry->priority = HFC_MULTI;
	bool is_throttled = !(state & HFC_ACCESS_MULTI) && hfc_is_insert_throttled(shard, insert);
	int queue = select_queue(shard, entry, admission, is_throttled, defers_compression);
	if (queue == -ENOBUFS)
		wake_writeback(shard);
	if (queue < 0)
		return queue;
	if (!hfc_ram_wait_for_space(shard, queue, entry))
		return hfc_may_evict_for(shard, entry) ? -ENOBUFS : -ENOSPC;
	if (!hfc_ram_write_unlocked(shard, queue, entry, bytes))
		return -ENOBUFS;

	int err = publish_entry(shard, entry, state);
	if (!err && entry->is_inherited)
		hfc_content_table_find(&shard->contents, entry->content)->output_deadline =
			hfc_now() + HFC_COMPACTION_IDLE_TIMEOUT;
	if (entry->codec)
		hfc_record_compression_mode(shard, insert, defers_compression);
	hfc_store_update_credit(&shard->ram, entry->stored_length, 0);
	/* The throttle ends only in a later tick, so its blocks advance the clock too. */
	if (hfc_queue_is_l2(queue) || (is_throttled && queue == HFC_QUEUE_SCAN_BUFFER))
		hfc_advance_eviction_clock(shard, entry);
	if (!hfc_shard_has_device(shard) && hfc_get_free_space(shard).l2 < 0)
		hfc_shard_request_pass(&shard->reclaimer);
	return err;
}

/* A block is split at fixed distances from its start, so its padding does not change the keys. */
static struct hfc_range get_next_entry_range(const struct hfc_cache *cache,
					     const struct hfc_insert *insert, uint64_t start)
{
	uint32_t max_length = hfc_block_is_data(insert->type) ? cache->max_entry_length
							      : cache->max_metadata_entry_length;
	if (hfc_range_length(insert->block) + 2 * HFC_PADDING_MAX <= max_length)
		return insert->cached_range;
	uint64_t end = MAX(start, insert->block.start) + cache->split_length;
	return (struct hfc_range){start, end < insert->block.end ? end : insert->cached_range.end};
}

static bool is_insert_valid(const struct hfc_insert *insert)
{
	struct hfc_range cached = insert->cached_range, block = insert->block;
	return insert->content && cached.start <= block.start && block.start < block.end &&
	       block.end <= cached.end && block.start - cached.start <= HFC_PADDING_MAX &&
	       cached.end - block.end <= HFC_PADDING_MAX && insert->type < HFC_BLOCK_TYPE_COUNT &&
	       insert->codec < HFC_CODEC_COUNT;
}

static int insert_entries(struct hfc_cache *cache, const struct hfc_insert *insert)
{
	bool is_data = hfc_block_is_data(insert->type);
	uint64_t block_length = hfc_range_length(insert->block);
	uint64_t tier_size = is_data ? cache->settings.l2_size : cache->settings.l1_size;
	if (block_length > HFC_BLOCK_LENGTH_MAX || block_length > tier_size / 4 * 3 ||
	    insert->cached_range.end > HFC_FILE_OFFSET_MAX)
		return -EFBIG;

	for (uint64_t start = insert->cached_range.start; start < insert->cached_range.end;) {
		struct hfc_range range = get_next_entry_range(cache, insert, start);
		struct hfc_entry entry = {
			.content = insert->content,
			.start = range.start,
			.length = hfc_range_length(range),
			.stored_length = hfc_range_length(range),
			.block_offset = (int32_t)(insert->block.start - range.start),
			.block_length = block_length,
			.type = insert->type,
			.codec = is_data ? insert->codec : HFC_CODEC_NONE,
			.priority = insert->in_memory ? HFC_MEMORY : HFC_SINGLE,
			.prefetched = insert->admission == HFC_ADMIT_PREFETCH,
			.decrypted = insert->decrypted,
			.is_inherited = insert->admission == HFC_ADMIT_INHERITED,
		};
		uint32_t shard_index =
			hfc_get_shard_index(&cache->map, entry.content, hfc_entry_get_key(&entry));
		int err =
			insert_entry(&cache->shards[shard_index], &entry,
				     insert->bytes + (start - insert->cached_range.start), insert);
		if (err)
			return err;
		start = range.end;
	}
	return 0;
}

/* Blocks that wait for compression may shrink, so this counts their space as available. */
bool hfc_cache_can_prefetch(struct hfc_cache *cache, bool in_memory)
{
	struct hfc_entry entry = {.stored_length = TYPICAL_BLOCK_SIZE,
				  .priority = in_memory ? HFC_MEMORY : HFC_SINGLE};
	HFC_EACH_SHARD (shard, cache) {
		HFC_LOCKED(&shard->lock);
		int64_t pending_bytes = cache->engine ? 0 : (int64_t)shard->totals.pending_bytes;
		if (!hfc_may_prefetch(shard, &entry) &&
		    hfc_estimate_idle_l2_bytes(shard) + pending_bytes / 2 < TYPICAL_BLOCK_SIZE)
			return false;
	}
	return true;
}

bool hfc_cache_has_idle_space(struct hfc_cache *cache)
{
	HFC_EACH_SHARD (shard, cache) {
		HFC_LOCKED(&shard->lock);
		if (hfc_estimate_idle_l2_bytes(shard) <
		    MIN((int64_t)shard->capacity[HFC_L2] / 8, MIN_IDLE_BYTES))
			return false;
	}
	return true;
}

bool hfc_cache_accepts_decrypted(const struct hfc_cache *cache)
{
	return !cache->engine || cache->settings.persist_decrypted;
}

int hfc_cache_insert(struct hfc_cache *cache, const struct hfc_insert *insert)
{
	if (!is_insert_valid(insert))
		return -EINVAL;
	if (insert->decrypted && !hfc_cache_accepts_decrypted(cache))
		return -EPERM;
	if (insert->admission == HFC_ADMIT_PREFETCH || insert->admission == HFC_ADMIT_INHERITED)
		hfc_will_block();

	/* A sequential inserter can outrun the reclaimer's supply of huge pages. */
	if (insert->admission == HFC_ADMIT_PREFETCH || insert->admission == HFC_ADMIT_SCAN)
		hfc_frame_pool_prefault(cache->frame_pool, HFC_HUGE_PAGE / 2);
	int err = insert_entries(cache, insert);
	if (err && err != -ENOSPC)
		hfc_count(HFC_COUNT_FAILED_INSERTIONS, 1);
	return err;
}
