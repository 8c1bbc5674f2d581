#include "core/eviction/eviction_model.h"

#include <glib.h>

#include "core/eviction/admission_throttle.h"
#include "core/eviction/ghost_table.h"
#include "core/eviction/hit_density.h"

enum {
	SAMPLE_SIZE = 4096,
	GHOSTS_PER_ENTRY = 3,
	DEVICE_EXTRA_GHOSTS = 8192,
	SCAN_TICKS_MIN = 2,
	SCAN_ENTRIES_MIN = 200,
	READ_AHEAD_TICKS = 3,
	RECENT_MISS_TICKS = HFC_TICKS_PER_FILL / 4,
	POST_SCAN_TICKS = HFC_TICKS_PER_FILL / 2,
};

/*
 * This fraction of the bytes, those of lowest value, is not worth copying. Less would hit slightly
 * more often, and write much more.
 */
constexpr double EVICTABLE_IN_RAM = 0.3;
constexpr double EVICTABLE_ON_DEVICE = 0.4;

/* Above this write overhead for each byte admitted, a device raises its evictable fraction. */
constexpr double OVERHEAD_TARGET = 0.32;
constexpr double OVERHEAD_GAIN = 0.05;
constexpr double EVICTABLE_MAX = 0.75;

/*
 * A tick in which fewer than this fraction of the new entries become multi counts as a scan, once
 * that has lasted for SCAN_ENTRIES_MIN entries: a small cache admits only a few in each tick.
 */
constexpr float SCAN_PROMOTIONS = 0.01F;

/* Loop probes age this many times more slowly, so they stay for about 20 fills. */
constexpr float LOOP_PROBE_SLOWDOWN = 64;

/* Where all values are alike, an entry to evict must still score below one to copy. */
constexpr float EVICTION_DISCOUNT = 0.95F;

/* More than any density, as an entry has at most one hit in a tick. */
constexpr float PROTECTION = 2.0F;

/*
 * Where memory blocks or a large share leave multi entries more than this fraction of the space,
 * the worst of them are evictable: the eighth that a victim must free would otherwise be arbitrary.
 */
constexpr float EXEMPT_FRACTION_MAX = 0.8F;

/* Scales the value of a cold entry below that of any other. */
constexpr float COLD_DISCOUNT = 1e-12F;

/* While cold entries have this fraction of the bytes, no other is evictable. */
constexpr double COLD_FRACTION_MIN = 0.15;

struct tracked_entry {
	uint32_t record;
	struct hfc_entry_sample sample;
};

struct weighted_value {
	float value;
	uint32_t bytes;
};

struct hfc_eviction_model {
	uint64_t tick_bytes, protected_bytes;
	bool on_device;
	double evictable_fraction;
	double extra_evictable_fraction; /* added to that, to reduce the writes to a device */
	int64_t write_overhead;		 /* in this tick */
	uint64_t admitted;		 /* in this tick */
	uint32_t now;
	double phase; /* from 0 to 1: the offset of the sample within each stride */

	struct hfc_hit_density density;
	struct hfc_ghost_table ghosts;
	float promotions;	/* in this tick and in the sample: entries that became multi */
	float unpromoted_count; /* of the entries admitted since a tick had enough of those */
	struct hfc_admission_throttle throttle;
	bool protects_multi;
	bool exempts_multi;  /* no multi entry is evictable, even if little else is */
	unsigned scan_ticks; /* consecutive ticks that have counted as a scan */
	unsigned post_scan_ticks;
	unsigned protected_age; /* reused entries younger than this are protected too */
	float cutoff;		/* the value of the best evictable entry */

	float sampled_fraction; /* of all records */
	float prefetched_bytes; /* sampled, but not in `samples` */
	unsigned sample_count;
	struct tracked_entry samples[SAMPLE_SIZE];
	struct weighted_value values[SAMPLE_SIZE];
};

struct hfc_eviction_model *hfc_eviction_model_new(uint64_t capacity, double multi_share,
						  bool on_device, uint32_t now)
{
	struct hfc_eviction_model *model = g_new0(struct hfc_eviction_model, 1);
	model->tick_bytes = capacity / HFC_TICKS_PER_FILL + 1;
	model->protected_bytes = (uint64_t)((double)capacity * multi_share);
	model->admitted = model->tick_bytes; /* the first admission takes a sample */
	model->evictable_fraction = on_device ? EVICTABLE_ON_DEVICE : EVICTABLE_IN_RAM;
	model->on_device = on_device;
	model->now = now;
	model->sampled_fraction = 1;
	model->protects_multi = true;
	hfc_density_update(&model->density);
	model->cutoff = hfc_density_get_expected(&model->density, 0, 0);
	return model;
}

void hfc_eviction_model_free(struct hfc_eviction_model *model)
{
	hfc_ghost_table_clear(&model->ghosts);
	g_free(model);
}

/* A reader missed it, and it has had no hit in a later tick. */
static bool is_recent_miss(const struct hfc_eviction_model *model, hfc_access_state state)
{
	return !(state & HFC_ACCESS_CLASS) &&
	       hfc_access_get_age(state, model->now) < RECENT_MISS_TICKS;
}

static struct hfc_hit_rate *get_ghost_rate(struct hfc_eviction_model *model, hfc_access_state state)
{
	return is_recent_miss(model, state) ? &model->throttle.recent_misses
					    : &model->throttle.evicted;
}

hfc_access_state hfc_eviction_model_admit(struct hfc_eviction_model *model, uint64_t hash,
					  enum hfc_miss_source source)
{
	hfc_access_state state;
	bool by_scan = source == HFC_MISS_OF_SCAN;
	if (!hfc_ghost_table_take(&model->ghosts, hash, &state))
		return hfc_access_create(model->now, 0, by_scan);
	model->promotions += model->sampled_fraction;
	get_ghost_rate(model, state)->hits += model->sampled_fraction;
	unsigned age = hfc_access_get_age(state, model->now);
	if (!age)
		return state | HFC_ACCESS_MULTI;
	hfc_density_add_observation(&model->density, state, model->now, 0, model->sampled_fraction);
	if (source == HFC_MISS_OF_THROTTLED_READ && age >= RECENT_MISS_TICKS)
		return hfc_access_create(model->now, 0, by_scan);
	return hfc_access_add_use(state, model->now, (uint32_t)hash) | HFC_ACCESS_MULTI;
}

bool hfc_eviction_model_is_throttling(const struct hfc_eviction_model *model)
{
	return model->throttle.is_active;
}

/* A large device has fewer ghosts for each entry, so that its index can hold more entries. */
static size_t get_ghost_count(const struct hfc_eviction_model *model, size_t entry_count)
{
	size_t count = GHOSTS_PER_ENTRY * entry_count;
	return model->on_device ? MIN(count, entry_count + DEVICE_EXTRA_GHOSTS) : count;
}

size_t hfc_eviction_model_get_ghost_target(const struct hfc_eviction_model *model,
					   size_t entry_count)
{
	return get_ghost_count(model, entry_count) * sizeof(struct hfc_ghost);
}

size_t hfc_eviction_model_get_ghost_size(const struct hfc_eviction_model *model)
{
	return model->ghosts.size * sizeof(struct hfc_ghost);
}

void hfc_eviction_model_record_eviction(struct hfc_eviction_model *model, uint64_t hash,
					hfc_access_state state)
{
	size_t entry_count = (size_t)((float)model->sample_count / model->sampled_fraction);
	hfc_ghost_table_resize(&model->ghosts, get_ghost_count(model, entry_count));
	hfc_ghost_table_add(&model->ghosts, hash, state);
}

/* Used in two different ticks. */
static bool is_reused(hfc_access_state state)
{
	return hfc_access_get_use_count(state) && !hfc_access_is_cold(state);
}

/* It came with a scan, and has not been hit. */
static bool is_read_ahead(hfc_access_state state)
{
	return (state & (HFC_ACCESS_CLASS | HFC_ACCESS_MULTI)) == HFC_ACCESS_SCANNED;
}

/* The entries of one tick in each fill outlast a scan's others, in case the scan is a loop. */
static bool is_loop_probe(hfc_access_state state)
{
	return (state >> HFC_ACCESS_TICK_SHIFT) % HFC_TICKS_PER_FILL == HFC_TICKS_PER_FILL - 1;
}

float hfc_eviction_model_get_value(const struct hfc_eviction_model *model, hfc_access_state state)
{
	unsigned age = hfc_access_get_age(state, model->now);
	float value = hfc_density_get_expected(&model->density, state, model->now);
	if (hfc_access_is_cold(state))
		return COLD_DISCOUNT * (value + (state & HFC_ACCESS_MULTI ? PROTECTION : 0));
	/* With no hits to observe, the newest entries stay: their readers may still arrive. */
	if (model->scan_ticks >= SCAN_TICKS_MIN && !(state & HFC_ACCESS_MULTI))
		return 1.0F / ((float)age / (is_loop_probe(state) ? LOOP_PROBE_SLOWDOWN : 1) + 1);
	if (is_reused(state) && age < model->protected_age)
		return value + 2 * PROTECTION;
	if (is_read_ahead(state) && age < READ_AHEAD_TICKS)
		return value + PROTECTION / 2;
	return model->protects_multi && (state & HFC_ACCESS_MULTI) ? value + PROTECTION : value;
}

static bool is_exempt(const struct hfc_eviction_model *model, hfc_access_state state)
{
	return model->exempts_multi && (state & HFC_ACCESS_MULTI) && !hfc_access_is_cold(state);
}

float hfc_eviction_model_get_score(const struct hfc_eviction_model *model, hfc_access_state state)
{
	float score = hfc_eviction_model_get_value(model, state) / model->cutoff;
	return score > 1 || is_exempt(model, state) ? 1 : score * EVICTION_DISCOUNT;
}

/* Returns the index of sample `i`: there is one in each `stride` items. */
static size_t get_sample_index(size_t i, double stride, double phase)
{
	return (size_t)(((double)i + phase) * stride);
}

/* A hit in the tick of admission precedes the entry's first sample, which shows it as multi. */
static void observe_recent_miss(struct hfc_eviction_model *model, hfc_access_state state,
				float hits)
{
	if (!is_recent_miss(model, state))
		return;
	bool had_early_hit = state & HFC_ACCESS_MULTI && hfc_access_get_age(state, model->now) == 1;
	model->throttle.recent_misses.hits += hits + (float)had_early_hit;
	model->throttle.recent_misses.ticks++;
}

/* An entry whose last use is in this tick, and was not when the tick began, has had a hit. */
static void observe_samples(struct hfc_eviction_model *model,
			    const struct hfc_population *population)
{
	for (unsigned i = 0; i < model->sample_count; i++) {
		const struct tracked_entry *tracked = &model->samples[i];
		struct hfc_entry_sample sample;
		if (tracked->sample.is_unreadable ||
		    !population->sample_record(population->context, tracked->record, &sample) ||
		    sample.sequence_number != tracked->sample.sequence_number)
			continue;
		float hits = !hfc_access_get_age(sample.state, model->now);
		hfc_density_add_observation(&model->density, tracked->sample.state, model->now, 1,
					    hits);
		observe_recent_miss(model, tracked->sample.state, hits);
		if (sample.state & ~tracked->sample.state & HFC_ACCESS_MULTI)
			model->promotions++;
	}
}

static void take_samples(struct hfc_eviction_model *model, const struct hfc_population *population)
{
	size_t count = MIN(population->record_count, SAMPLE_SIZE);
	model->sampled_fraction = count ? (float)count / (float)population->record_count : 1;
	double stride = count ? (double)population->record_count / (double)count : 1;
	model->sample_count = 0;
	model->prefetched_bytes = 0;
	for (size_t i = 0; i < count; i++) {
		struct tracked_entry *tracked = &model->samples[model->sample_count];
		tracked->record = (uint32_t)get_sample_index(i, stride, model->phase);
		if (!population->sample_record(population->context, tracked->record,
					       &tracked->sample))
			continue;
		if (tracked->sample.is_unread_prefetch)
			model->prefetched_bytes += (float)tracked->sample.bytes;
		else
			model->sample_count++;
	}
}

/* Ghosts show what evicted entries would have earned. Their hits are counted as they come. */
static void observe_ghosts(struct hfc_eviction_model *model)
{
	const struct hfc_ghost_table *ghosts = &model->ghosts;
	size_t count = MIN(ghosts->size / GHOSTS_PER_ENTRY, SAMPLE_SIZE);
	double stride = count ? (double)ghosts->size / (double)count : 1;
	for (size_t i = 0; i < count; i++) {
		struct hfc_ghost ghost = ghosts->slots[get_sample_index(i, stride, model->phase)];
		if (!ghost.fingerprint)
			continue;
		float ticks = model->sampled_fraction * (float)stride;
		hfc_density_add_observation(&model->density, ghost.state, model->now, ticks, 0);
		get_ghost_rate(model, ghost.state)->ticks += ticks;
	}
}

/* The bytes of the sampled entries; with `is_multi_only`, of those that are multi and not cold. */
static float sum_sampled_bytes(const struct hfc_eviction_model *model, bool is_multi_only)
{
	float bytes = 0;
	for (unsigned i = 0; i < model->sample_count; i++) {
		hfc_access_state state = model->samples[i].sample.state;
		if (!is_multi_only || (state & HFC_ACCESS_MULTI && !hfc_access_is_cold(state)))
			bytes += (float)model->samples[i].sample.bytes;
	}
	return bytes;
}

/* The age below which reused entries fit the multi share. */
static unsigned compute_protected_age(const struct hfc_eviction_model *model)
{
	float bytes_aged[HFC_ACCESS_TICKS] = {};
	for (unsigned i = 0; i < model->sample_count; i++) {
		const struct hfc_entry_sample *sample = &model->samples[i].sample;
		if (is_reused(sample->state))
			bytes_aged[hfc_access_get_age(sample->state, model->now)] +=
				(float)sample->bytes;
	}
	float remaining_bytes = (float)model->protected_bytes * model->sampled_fraction;
	unsigned age = 0;
	while (age < HFC_ACCESS_TICKS && (remaining_bytes -= bytes_aged[age]) > 0)
		age++;
	return age;
}

/*
 * The estimates lag behind a change of workload. So multi entries are protected
 * within their share, as in HBase, and all of them during a scan. For a while after one, those used
 * most recently are protected too; at all times, that would cost about 2% more misses.
 */
static void set_protection(struct hfc_eviction_model *model)
{
	float new_entries = (float)model->sample_count / HFC_TICKS_PER_FILL;
	if (model->promotions < SCAN_PROMOTIONS * new_entries)
		model->unpromoted_count += new_entries / model->sampled_fraction;
	else
		model->unpromoted_count = 0;
	bool is_scan = model->unpromoted_count >= SCAN_ENTRIES_MIN;
	model->promotions = 0;
	model->scan_ticks = is_scan ? model->scan_ticks + 1 : 0;
	if (is_scan)
		model->post_scan_ticks = POST_SCAN_TICKS;
	else if (model->post_scan_ticks)
		model->post_scan_ticks--;

	float multi = sum_sampled_bytes(model, true);
	bool is_within_share = multi <= (float)model->protected_bytes * model->sampled_fraction;
	model->protects_multi = is_scan || is_within_share;
	model->exempts_multi =
		is_within_share && multi <= EXEMPT_FRACTION_MAX * (sum_sampled_bytes(model, false) +
								   model->prefetched_bytes);
	model->protected_age = model->post_scan_ticks ? compute_protected_age(model) : 0;
}

/* Finds the value below which the evictable bytes lie, by quickselect. */
static void set_cutoff(struct hfc_eviction_model *model)
{
	struct weighted_value *candidates = model->values;
	unsigned count = model->sample_count;
	double bytes = 0, unprotected = 0, cold_bytes = 0;
	for (unsigned i = 0; i < count; i++) {
		const struct hfc_entry_sample *sample = &model->samples[i].sample;
		candidates[i] = (struct weighted_value){
			hfc_eviction_model_get_value(model, sample->state), sample->bytes};
		bytes += sample->bytes;
		cold_bytes += hfc_access_is_cold(sample->state) ? sample->bytes : 0;
		unprotected += candidates[i].value < PROTECTION ? sample->bytes : 0;
	}
	double target_bytes =
		MAX(bytes * model->evictable_fraction,
		    MIN(bytes * (model->evictable_fraction + model->extra_evictable_fraction),
			unprotected));
	if (cold_bytes >= bytes * COLD_FRACTION_MIN)
		target_bytes = MIN(target_bytes, cold_bytes);
	while (count) {
		float pivot = model->cutoff = candidates[count / 2].value;
		uint64_t below = 0, up_to = 0;
		for (unsigned i = 0; i < count; i++) {
			below += (uint64_t)(candidates[i].value < pivot) * candidates[i].bytes;
			up_to += (uint64_t)(candidates[i].value <= pivot) * candidates[i].bytes;
		}
		bool is_lower = (double)below >= target_bytes;
		if (!is_lower && (double)up_to >= target_bytes)
			return;
		target_bytes -= is_lower ? 0 : (double)up_to;
		unsigned kept = 0;
		for (unsigned i = 0; i < count; i++) {
			candidates[kept] = candidates[i];
			kept += is_lower ? candidates[i].value < pivot
					 : candidates[i].value > pivot;
		}
		count = kept;
	}
}

void hfc_eviction_model_add_overhead(struct hfc_eviction_model *model, int64_t bytes)
{
	model->write_overhead += bytes;
}

static void adjust_evictable_fraction(struct hfc_eviction_model *model)
{
	double excess = (double)model->write_overhead / (double)model->tick_bytes - OVERHEAD_TARGET;
	model->extra_evictable_fraction =
		CLAMP(model->extra_evictable_fraction + OVERHEAD_GAIN * excess, 0,
		      EVICTABLE_MAX - model->evictable_fraction);
	model->write_overhead = 0;
}

uint32_t hfc_eviction_model_advance(struct hfc_eviction_model *model, uint64_t bytes,
				    const struct hfc_population *population)
{
	model->admitted += bytes;
	if (model->admitted < model->tick_bytes)
		return model->now;
	model->admitted %= model->tick_bytes;

	observe_samples(model, population);
	hfc_update_admission_throttle(&model->throttle);
	if (model->now % HFC_DENSITY_PERIOD == 0)
		hfc_density_update(&model->density);
	model->now++;
	model->phase = (uint32_t)(model->now * 0x9e3779b9U) / 0x1p32;
	take_samples(model, population);
	observe_ghosts(model);
	set_protection(model);
	adjust_evictable_fraction(model);
	set_cutoff(model);
	return model->now;
}
