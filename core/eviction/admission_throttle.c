#include "core/eviction/admission_throttle.h"

/* A half-life of 23 ticks. */
constexpr float DECAY = 0.97F;

/* With fewer hits, the ratio of the rates is mostly noise. */
constexpr float HIT_COUNT_MIN = 15;

/* The throttle starts when the rates are within the first factor, and ends beyond the second. */
constexpr float START_FACTOR = 1.3F;
constexpr float END_FACTOR = 1.6F;

static bool are_rates_similar(struct hfc_hit_rate first, struct hfc_hit_rate second, float factor)
{
	return first.hits >= HIT_COUNT_MIN && second.hits >= HIT_COUNT_MIN &&
	       first.hits * second.ticks < factor * second.hits * first.ticks &&
	       second.hits * first.ticks < factor * first.hits * second.ticks;
}

static struct hfc_hit_rate decay_rate(struct hfc_hit_rate rate)
{
	/* Denormals are slow. */
	return (struct hfc_hit_rate){rate.hits < 1e-6F ? 0 : rate.hits * DECAY,
				     rate.ticks < 1e-6F ? 0 : rate.ticks * DECAY};
}

void hfc_update_admission_throttle(struct hfc_admission_throttle *throttle)
{
	throttle->is_active = are_rates_similar(throttle->recent_misses, throttle->evicted,
						throttle->is_active ? END_FACTOR : START_FACTOR);
	throttle->recent_misses = decay_rate(throttle->recent_misses);
	throttle->evicted = decay_rate(throttle->evicted);
}
