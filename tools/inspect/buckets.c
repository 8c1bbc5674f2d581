#include "tools/inspect/buckets.h"

#include <math.h>

enum {
	KIB = 1024,
	BLOCK_METADATA = 13, /* what HBase stores with each block */
	SLOT_STEP = 256,
	SLOT_BITS = 8, /* candidates have no more significant bits, which keeps them few */
	LARGEST_SLOTS_PER_BUCKET = 4,
};

static const double near_enough = 1.005;

const struct hfc_slot_sizes hfc_default_slots = {
	HFC_SLOT_SIZES_MAX,
	{5 * KIB, 9 * KIB, 17 * KIB, 33 * KIB, 41 * KIB, 49 * KIB, 57 * KIB, 65 * KIB, 97 * KIB,
	 129 * KIB, 193 * KIB, 257 * KIB, 385 * KIB, 513 * KIB},
};

static uint64_t largest_of(const struct hfc_slot_sizes *slots)
{
	return slots->sizes[slots->count - 1];
}

/* A slot, with its share of what is left over at the end of its bucket. */
static double space_taken(uint64_t slot, uint64_t largest)
{
	uint64_t bucket = LARGEST_SLOTS_PER_BUCKET * largest, slots = bucket / slot;
	return (double)bucket / slots;
}

struct hfc_fit hfc_slots_fit(const struct hfc_slot_sizes *slots, const struct hfc_sizes *blocks)
{
	g_autoptr(GArray) sorted = hfc_sizes_sorted(blocks);
	struct hfc_fit fit = {.too_large = blocks->count};
	double taken = 0, held = 0;
	for (guint i = 0, slot = 0; i < sorted->len; i++) {
		struct hfc_size_count block = g_array_index(sorted, struct hfc_size_count, i);
		while (slot < slots->count && slots->sizes[slot] < block.size + BLOCK_METADATA)
			slot++;
		if (slot == slots->count)
			break;
		taken += block.count * space_taken(slots->sizes[slot], largest_of(slots));
		held += block.count * block.size;
		fit.too_large -= block.count;
	}
	fit.waste = taken > 0 ? 1 - held / taken : 0;
	return fit;
}

static uint64_t slot_for(uint64_t block)
{
	uint64_t need = block + BLOCK_METADATA;
	uint64_t step = MAX(SLOT_STEP, (UINT64_C(1) << g_bit_storage(need)) >> SLOT_BITS);
	return (need + step - 1) / step * step;
}

/* A size that a slot might have. */
struct candidate {
	uint64_t size;
	uint64_t blocks; /* all that fit it */
	/* With k smaller sizes: the least space that those blocks take, and the next size down. */
	double space[HFC_SLOT_SIZES_MAX];
	guint below[HFC_SLOT_SIZES_MAX];
};

static GArray *list_candidates(const struct hfc_sizes *blocks, uint64_t largest)
{
	g_autoptr(GArray) sorted = hfc_sizes_sorted(blocks);
	GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
	struct candidate next = {0};
	for (guint i = 0; i < sorted->len; i++) {
		struct hfc_size_count block = g_array_index(sorted, struct hfc_size_count, i);
		if (block.size + BLOCK_METADATA > largest)
			break;
		uint64_t size = MIN(slot_for(block.size), largest);
		if (next.blocks && size != next.size)
			g_array_append_val(candidates, next);
		next.size = size;
		next.blocks += block.count;
	}
	if (next.blocks && next.size != largest)
		g_array_append_val(candidates, next);
	next.size = largest;
	return g_array_append_val(candidates, next);
}

/* Fills in one candidate from those before it. */
static void weigh(struct candidate *all, guint position, uint64_t largest)
{
	struct candidate *top = &all[position];
	double each = space_taken(top->size, largest);
	top->space[0] = top->blocks * each;
	for (int smaller = 1; smaller < HFC_SLOT_SIZES_MAX; smaller++) {
		top->space[smaller] = INFINITY;
		for (guint i = 0; i < position; i++) {
			double space =
				all[i].space[smaller - 1] + (top->blocks - all[i].blocks) * each;
			if (space < top->space[smaller]) {
				top->space[smaller] = space;
				top->below[smaller] = i;
			}
		}
	}
}

struct hfc_slot_sizes hfc_slots_best(const struct hfc_sizes *blocks)
{
	/* HBase's largest size stays for later blocks; a few giants must not swell every bucket. */
	uint64_t largest = largest_of(&hfc_default_slots), usual = hfc_sizes_percentile(blocks, 99);
	if (usual + BLOCK_METADATA > largest)
		largest = slot_for(usual);

	g_autoptr(GArray) candidates = list_candidates(blocks, largest);
	struct candidate *all = &g_array_index(candidates, struct candidate, 0);
	for (guint i = 0; i < candidates->len; i++)
		weigh(all, i, largest);

	const struct candidate *top = &all[candidates->len - 1];
	double least = top->space[MIN(candidates->len, HFC_SLOT_SIZES_MAX) - 1];
	struct hfc_slot_sizes slots = {.count = 1};
	while (top->space[slots.count - 1] > least * near_enough)
		slots.count++;
	for (int smaller = slots.count - 1; smaller >= 0; smaller--) {
		slots.sizes[smaller] = top->size;
		top = &all[top->below[smaller]];
	}
	return slots;
}
