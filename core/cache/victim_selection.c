#include "core/cache/victim_selection.h"

#include <math.h>

#include "core/cache/capacity.h"
#include "core/cache/entries.h"

enum {
	RESCORED_PER_SEARCH = 8,
	SCORE_WINDOW = 1024, /* a search considers this many segments, those scored last */
	MAX_SEARCHES = 16,
	DISTANT_PROBES = 64,
	ENTRIES_PER_SCORE = 256,
	ENTRIES_PER_SURVEY = 16384,
};

/* Added to the score of a segment whose reclamation would evict entries that are worth keeping. */
constexpr float LOSS_PENALTY = 1;

/* Scores above those of all other segments. */
constexpr float PROTECTED_MEMORY_SCORE = 4 * LOSS_PENALTY;
constexpr float UNAVAILABLE_SCORE = 5 * LOSS_PENALTY;

/* In force mode, memory blocks are protected in L1 until they would leave the others no space. */
constexpr double MAX_L1_MEMORY_SHARE = 0.85;

static bool follows_model(const struct hfc_entry *entry)
{
	return hfc_block_is_data(entry->type) && !entry->is_copy;
}

static uint64_t hash_key(const struct hfc_entry *entry)
{
	return hfc_hash_position(entry->content, hfc_entry_get_key(entry));
}

static hfc_access_state convert_history(struct hfc_access_history history, uint32_t now)
{
	/* An age near HFC_ACCESS_TICKS would soon wrap around to 0. */
	return hfc_access_create(now - MIN(history.age, HFC_ACCESS_TICKS / 2),
				 MIN(history.use_count, HFC_ACCESS_USES_MAX),
				 history.interval & HFC_ACCESS_INTERVAL) |
	       (history.is_multi ? HFC_ACCESS_MULTI : 0);
}

bool hfc_is_insert_throttled(const struct hfc_shard *shard, const struct hfc_insert *insert)
{
	/* Uncompressed blocks are throttled too, or they would displace the compressed ones. */
	bool is_compressing = hfc_shard_get_tick(shard) < shard->compression_expiry_tick;
	return insert->admission == HFC_ADMIT_READ &&
	       (hfc_shard_has_device(shard) || is_compressing) &&
	       hfc_eviction_model_is_throttling(shard->model);
}

static enum hfc_miss_source get_miss_source(const struct hfc_shard *shard,
					    const struct hfc_insert *insert)
{
	if (insert->admission != HFC_ADMIT_READ)
		return HFC_MISS_OF_SCAN;
	return hfc_is_insert_throttled(shard, insert) ? HFC_MISS_OF_THROTTLED_READ
						      : HFC_MISS_OF_READ;
}

hfc_access_state hfc_create_admission_state(struct hfc_shard *shard, const struct hfc_entry *entry,
					    const struct hfc_insert *insert)
{
	uint32_t now = hfc_shard_get_tick(shard);
	hfc_access_state state;
	if (entry->is_inherited)
		state = convert_history(insert->history, now);
	else if (!follows_model(entry))
		state = hfc_access_create(now, 0, 0);
	else if (insert->admission == HFC_ADMIT_WRITE)
		state = hfc_access_create(now, 0, HFC_ACCESS_WRITTEN);
	else
		state = hfc_eviction_model_admit(shard->model, hash_key(entry),
						 get_miss_source(shard, insert));
	return insert->is_cold && follows_model(entry)
		       ? hfc_access_set_use_count(state, HFC_ACCESS_RANK_COLD)
		       : hfc_access_reset_rank(state);
}

hfc_access_state hfc_restore_access_state(const struct hfc_shard *shard,
					  const struct hfc_entry *entry)
{
	bool is_multi = entry->priority == HFC_MULTI;
	return hfc_access_create(hfc_shard_get_tick(shard), is_multi, 0) |
	       (is_multi ? HFC_ACCESS_MULTI : 0);
}

static bool is_unread_prefetch(const struct hfc_shard *shard, const struct hfc_entry *entry,
			       hfc_access_state state)
{
	return entry->prefetched && !(state & HFC_ACCESS_MULTI) &&
	       hfc_access_get_age(state, hfc_shard_get_tick(shard)) < HFC_TICKS_PER_FILL;
}

/* An entry that is hot enough to have a copy in L1 is kept, whatever the model says. */
static bool is_kept_regardless(const struct hfc_shard *shard, const struct hfc_entry *entry,
			       hfc_access_state state)
{
	return !hfc_access_is_cold(state) &&
	       (entry->has_copy || is_unread_prefetch(shard, entry, state));
}

/* Whether L2's memory blocks stay within their share even after a segment of them is evicted. */
static bool do_memory_blocks_compete(const struct hfc_shard *shard)
{
	uint32_t segment_size = hfc_shard_has_device(shard)
					? hfc_store_get_segment_size(&shard->device)
					: shard->cache->seal_threshold;
	return !shard->cache->settings.force_memory && hfc_get_memory_excess(shard) >= segment_size;
}

/* Memory blocks count for the model only in the proportion by which they exceed their share. */
static uint32_t get_competing_bytes(const struct hfc_shard *shard, const struct hfc_entry *entry,
				    hfc_access_state state)
{
	if (hfc_shard_has_device(shard) ? !entry->on_device : entry->write_pending)
		return 0;
	if (entry->priority != HFC_MEMORY || hfc_access_is_cold(state))
		return entry->stored_length;
	return (uint64_t)MAX(hfc_get_memory_excess(shard), 0) * entry->stored_length /
	       MAX(shard->totals.memory_priority_bytes[HFC_L2], 1);
}

static bool sample_record(void *context, uint32_t record, struct hfc_entry_sample *sample)
{
	const struct hfc_shard *shard = context;
	if (!hfc_record_get(&shard->records, record).live)
		return false;
	struct hfc_entry entry = hfc_get_entry(shard, record);
	hfc_access_state state = hfc_record_get_access_state(&shard->records, record);
	*sample = (struct hfc_entry_sample){
		.sequence_number = hfc_record_get_sequence_number(&shard->records, record),
		.bytes = get_competing_bytes(shard, &entry, state),
		.state = state,
		.is_unread_prefetch = is_kept_regardless(shard, &entry, state),
		.is_unreadable = entry.is_inherited &&
				 hfc_now() < hfc_get_entry_content(shard, record)->output_deadline,
	};
	return follows_model(&entry) && !entry.has_copy && !entry.is_demoted;
}

void hfc_advance_eviction_clock(struct hfc_shard *shard, const struct hfc_entry *entry)
{
	if (entry->is_inherited)
		return;
	struct hfc_population population = {hfc_record_pool_get_limit(&shard->records),
					    sample_record, shard};
	uint32_t tick = hfc_eviction_model_advance(shard->model, entry->stored_length, &population);
	if (tick != hfc_shard_get_tick(shard))
		atomic_store_explicit(&shard->header->tick, tick, memory_order_relaxed);
}

/*
 * Returns how many of a victim's bytes may survive, so that each reclamation frees space. A
 * device's dead bytes are no gain: they may be padding, which moving the entries would only create
 * again.
 */
static uint32_t get_survivor_limit(const struct hfc_segment_store *store,
				   const struct hfc_segment *segment)
{
	return (segment->fill - (store->engine ? segment->dead_bytes : 0)) / 8 * 7;
}

static float score_entry(const struct hfc_shard *shard, const struct hfc_entry *entry,
			 hfc_access_state state, bool protects_memory)
{
	if (hfc_access_is_demoted(state))
		return 0;
	if (!follows_model(entry) || is_kept_regardless(shard, entry, state) ||
	    (protects_memory && entry->priority == HFC_MEMORY && !hfc_access_is_cold(state)))
		return 1;
	return hfc_eviction_model_get_score(shard->model, state);
}

static void score_segment(struct hfc_shard *shard, struct hfc_segment_store *store, uint32_t number)
{
	struct hfc_segment *segment = &store->segments[number];
	float total_score = 0, kept_bytes = 0, multi_bytes = 0, sampled_bytes = 0;
	unsigned sampled_count = 0;
	bool protects_memory =
		segment->queue != HFC_QUEUE_MEMORY || !do_memory_blocks_compete(shard);
	HFC_EACH_ENTRY (record, shard, store, number) {
		struct hfc_entry entry = hfc_get_entry(shard, record);
		hfc_access_state state = hfc_record_get_access_state(&shard->records, record);
		float size = (float)hfc_entry_get_allocated_size(&entry);
		float score = score_entry(shard, &entry, state, protects_memory);
		sampled_bytes += size;
		total_score += size * score;
		kept_bytes += score < 1 ? 0 : size;
		multi_bytes += state & HFC_ACCESS_MULTI ? size : 0;
		if (++sampled_count == ENTRIES_PER_SCORE)
			break;
	}
	segment->score = 0;
	if (!sampled_count)
		return;
	float scale = (float)(segment->fill - segment->dead_bytes) / sampled_bytes;
	uint32_t size = store->engine ? hfc_store_get_segment_size(store) : segment->fill;
	segment->score = total_score * scale / (float)size;
	if (kept_bytes * scale <= (float)get_survivor_limit(store, segment))
		return;
	if (segment->queue == HFC_QUEUE_MEMORY && protects_memory)
		segment->score = PROTECTED_MEMORY_SCORE;
	else
		segment->score += LOSS_PENALTY + multi_bytes / sampled_bytes;
}

static bool is_candidate(const struct hfc_segment_store *store, uint32_t number)
{
	enum hfc_queue queue = store->segments[number].queue;
	return hfc_queue_is_l2(queue) && store->open[queue] != number;
}

/* A segment that cannot be reused for now gets a score that no other has. */
static void update_score(struct hfc_shard *shard, struct hfc_segment_store *store, uint32_t number)
{
	if (hfc_store_is_available(store, number))
		score_segment(shard, store, number);
	else
		store->segments[number].score = UNAVAILABLE_SCORE;
}

/* Lists candidates, going back from `number`. Returns their count. */
static unsigned list_window(const struct hfc_segment_store *store, uint32_t number,
			    uint32_t window[static SCORE_WINDOW])
{
	unsigned count = 0;
	for (uint32_t remaining = *store->limit; remaining && count < SCORE_WINDOW; remaining--) {
		if (is_candidate(store, number))
			window[count++] = number;
		number = number > 1 ? number - 1 : *store->limit;
	}
	return count;
}

static uint32_t search_window(struct hfc_shard *shard, struct hfc_segment_store *store)
{
	uint32_t *cursor = &shard->last_scored_segment;
	unsigned fresh_count = 0;
	for (uint32_t remaining = *store->limit; remaining && fresh_count < RESCORED_PER_SEARCH;
	     remaining--) {
		*cursor = *cursor % *store->limit + 1;
		if (is_candidate(store, *cursor)) {
			update_score(shard, store, *cursor);
			fresh_count++;
		}
	}
	if (!fresh_count)
		return 0;

	/* The first `fresh_count` in the window have fresh scores. An old one must be confirmed. */
	uint32_t window[SCORE_WINDOW];
	unsigned count = list_window(store, *cursor, window);
	for (;;) {
		uint32_t victim = 0;
		unsigned victim_index = 0;
		float min_score = INFINITY;
		for (unsigned i = 0; i < count; i++) {
			if (store->segments[window[i]].score < min_score) {
				min_score = store->segments[window[i]].score;
				victim = window[victim_index = i];
			}
		}
		if (victim_index < fresh_count)
			return victim;
		update_score(shard, store, victim);
		window[victim_index] = window[fresh_count];
		window[fresh_count++] = victim;
	}
}

/* A run of hot segments may be longer than the window, so this probes the whole store. */
static uint32_t probe_distant_segments(struct hfc_shard *shard, struct hfc_segment_store *store,
				       uint32_t victim)
{
	for (uint64_t i = 1; i < DISTANT_PROBES && store->segments[victim].score > LOSS_PENALTY;
	     i++) {
		uint64_t distance = *store->limit * i / DISTANT_PROBES;
		uint32_t number = (shard->last_scored_segment + distance) % *store->limit + 1;
		if (!is_candidate(store, number))
			continue;
		update_score(shard, store, number);
		if (store->segments[number].score < store->segments[victim].score)
			victim = number;
	}
	return victim;
}

static bool exceeds_l1_memory_share(const struct hfc_shard *shard)
{
	const struct hfc_cache_settings *settings = &shard->cache->settings;
	double share =
		MIN(settings->force_memory ? 1 : settings->share[HFC_MEMORY], MAX_L1_MEMORY_SHARE);
	return (double)shard->totals.memory_priority_bytes[HFC_L1] >
	       share * (double)shard->capacity[HFC_L1];
}

static uint32_t find_oldest_available(const struct hfc_segment_store *store, enum hfc_queue queue)
{
	HFC_EACH_SEGMENT (number, store, queue)
		if (hfc_store_is_available(store, number))
			return number;
	return 0;
}

uint32_t hfc_select_victim(struct hfc_shard *shard)
{
	struct hfc_segment_store *store = hfc_shard_get_l2_store(shard);

	/* Old scores may hide a better victim. */
	uint32_t victim = search_window(shard, store);
	for (int i = 1; i < MAX_SEARCHES && victim && store->segments[victim].score > LOSS_PENALTY;
	     i++)
		victim = search_window(shard, store);
	if (victim && *store->limit > SCORE_WINDOW)
		victim = probe_distant_segments(shard, store, victim);
	if (victim && store->segments[victim].score >= PROTECTED_MEMORY_SCORE)
		victim = 0;
	for (enum hfc_queue queue = HFC_QUEUE_ADMITTED; !victim && hfc_queue_is_l2(queue); queue++)
		victim = find_oldest_available(store, queue);
	return victim;
}

void hfc_apply_entry_hits(struct hfc_shard *shard, uint32_t record)
{
	hfc_access_state state = hfc_record_get_access_state(&shard->records, record);
	struct hfc_entry entry = hfc_get_entry(shard, record);
	if (entry.is_demoted && !hfc_access_is_demoted(state)) {
		if (!hfc_access_is_cold(state))
			hfc_record_set_access_state(&shard->records, record,
						    hfc_access_reset_rank(state));
		hfc_set_entry_demoted(shard, record, false);
	}
	if (entry.priority == HFC_SINGLE && state & HFC_ACCESS_MULTI)
		hfc_set_entry_priority(shard, record, HFC_MULTI);
}

bool hfc_apply_client_hits(struct hfc_shard *shard, struct hfc_segment_store *store,
			   uint32_t segment)
{
	bool has_multi = false;
	HFC_EACH_ENTRY (record, shard, store, segment) {
		hfc_apply_entry_hits(shard, record);
		has_multi |= hfc_record_get(&shard->records, record).priority == HFC_MULTI;
	}
	return has_multi;
}

static void survey_store(struct hfc_shard *shard, struct hfc_segment_store *store, uint32_t *cursor)
{
	for (uint32_t remaining = *store->limit, surveyed_count = 0;
	     remaining && surveyed_count < ENTRIES_PER_SURVEY; remaining--) {
		*cursor = *cursor % *store->limit + 1;
		hfc_apply_client_hits(shard, store, *cursor);
		surveyed_count += store->segments[*cursor].entry_count + 1;
	}
}

void hfc_survey_client_hits(struct hfc_shard *shard)
{
	survey_store(shard, &shard->ram, &shard->last_surveyed_segment[HFC_RAM]);
	survey_store(shard, &shard->device, &shard->last_surveyed_segment[HFC_DEVICE]);
}

/* A memory block may be among other blocks: in L1, or after its priority was raised. */
static bool is_protected(const struct hfc_shard *shard, const struct hfc_entry *entry,
			 enum hfc_queue queue)
{
	if (entry->priority != HFC_MEMORY || entry->is_copy || queue == HFC_QUEUE_MEMORY ||
	    queue == HFC_QUEUE_SCAN_BUFFER)
		return false;
	return queue != HFC_QUEUE_METADATA || !exceeds_l1_memory_share(shard);
}

/* An entry that does not follow the model uses up its second chance. */
static bool decide_to_keep(struct hfc_shard *shard, uint32_t record, const struct hfc_entry *entry,
			   enum hfc_queue queue, bool protects_memory)
{
	hfc_access_state state = hfc_record_get_access_state(&shard->records, record);
	if (queue == HFC_QUEUE_SCAN_BUFFER)
		return state & HFC_ACCESS_MULTI;
	if (follows_model(entry))
		return score_entry(shard, entry, state, protects_memory) >= 1;
	hfc_record_set_access_state(&shard->records, record, state & ~HFC_ACCESS_MULTI);
	return state & HFC_ACCESS_MULTI;
}

static void evict_with_history(struct hfc_shard *shard, uint32_t record,
			       const struct hfc_entry *entry, enum hfc_queue queue)
{
	if (follows_model(entry))
		hfc_eviction_model_record_eviction(
			shard->model, hash_key(entry),
			hfc_record_get_access_state(&shard->records, record));
	/* The original has seen none of the hits that its copy served. */
	if (entry->is_copy)
		hfc_map_record_access(&shard->cache->map, shard->number,
				      hfc_find_duplicate(shard, entry, false),
				      hfc_entry_get_block_range(entry).start);
	/* An entry in the scan buffer was never admitted to a tier, so this is no eviction. */
	if (queue == HFC_QUEUE_SCAN_BUFFER)
		hfc_remove_entry(shard, record);
	else
		hfc_evict_entry(shard, record);
}

void hfc_evict_from_victim(struct hfc_shard *shard, struct hfc_segment_store *store,
			   uint32_t segment)
{
	enum hfc_queue queue = store->segments[segment].queue;
	if (store->open[queue] == segment)
		hfc_store_seal(store, queue);
	hfc_apply_client_hits(shard, store, segment);

	/* A segment of protected memory blocks is the last resort, and the model decides there. */
	bool protects_memory = !do_memory_blocks_compete(shard) &&
			       store->segments[segment].score < PROTECTED_MEMORY_SCORE;
	int64_t survivor_limit = get_survivor_limit(store, &store->segments[segment]);
	HFC_EACH_ENTRY (record, shard, store, segment) {
		struct hfc_entry entry = hfc_get_entry(shard, record);
		uint32_t size = hfc_entry_get_allocated_size(&entry);
		if (entry.is_demoted)
			hfc_evict_entry(shard, record);
		else if (is_protected(shard, &entry, queue) ||
			 (decide_to_keep(shard, record, &entry, queue, protects_memory) &&
			  survivor_limit >= size))
			survivor_limit -= size;
		else
			evict_with_history(shard, record, &entry, queue);
	}
}
