/*
 * Detects uniform reads among the blocks that are not hot. Replacing one of those with another then
 * gains no hit, and only wears a device or costs compression. It shows as blocks that have just
 * missed being read as often as those that were evicted.
 */
#pragma once

/* Decaying sums over the sampled entries or ghosts. */
struct hfc_hit_rate {
	float hits, ticks;
};

/* All zeros is inactive. The caller adds its observations to both rates. */
struct hfc_admission_throttle {
	struct hfc_hit_rate recent_misses, evicted;
	bool is_active;
};

/* Call once a tick: sets `is_active`, and decays the observations. */
void hfc_update_admission_throttle(struct hfc_admission_throttle *throttle);
