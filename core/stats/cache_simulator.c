#include "core/stats/cache_simulator.h"

#include <math.h>

/* The simulator has no segments: it evicts the lowest-scoring of this many random blocks. */
static constexpr int EVICTION_CANDIDATES = 24;

static void create_model(struct hfc_cache_simulator *simulator)
{
	simulator->model = hfc_eviction_model_new(simulator->capacity, simulator->multi_share,
						  false, simulator->tick);
}

void hfc_simulator_init(struct hfc_cache_simulator *simulator, unsigned index, uint64_t capacity,
			double multi_share)
{
	*simulator = (struct hfc_cache_simulator){
		.index = index,
		.capacity = capacity,
		.multi_share = multi_share,
		.blocks = g_ptr_array_new(),
	};
	create_model(simulator);
}

void hfc_simulator_clear(struct hfc_cache_simulator *simulator)
{
	hfc_eviction_model_free(simulator->model);
	g_ptr_array_unref(simulator->blocks);
}

static hfc_access_state get_access_state(const struct hfc_cache_simulator *simulator,
					 unsigned block_index)
{
	const struct hfc_sampled_block *block = simulator->blocks->pdata[block_index];
	return atomic_load_explicit(&block->access_states[simulator->index], memory_order_relaxed);
}

static bool sample_block(void *context, uint32_t block_index, struct hfc_entry_sample *sample)
{
	const struct hfc_cache_simulator *simulator = context;
	if (block_index >= simulator->blocks->len)
		return false;
	/* The hash serves as the sequence number: it differs once another block has this index. */
	const struct hfc_sampled_block *block = simulator->blocks->pdata[block_index];
	*sample = (struct hfc_entry_sample){.sequence_number = (uint32_t)block->hash,
					    .bytes = block->size,
					    .state = get_access_state(simulator, block_index)};
	return true;
}

bool hfc_simulator_read_block(struct hfc_cache_simulator *simulator,
			      struct hfc_sampled_block *block)
{
	_Atomic hfc_access_state *state = &block->access_states[simulator->index];
	if (block->resident_mask & 1U << simulator->index) {
		hfc_access_record_hit(state, simulator->tick, (uint32_t)block->hash);
		return true;
	}
	atomic_store_explicit(
		state, hfc_eviction_model_admit(simulator->model, block->hash, HFC_MISS_OF_READ),
		memory_order_relaxed);
	block->resident_mask |= 1U << simulator->index;
	simulator->used_bytes += block->size;
	g_ptr_array_add(simulator->blocks, block);

	struct hfc_population population = {simulator->blocks->len, sample_block, simulator};
	simulator->tick = hfc_eviction_model_advance(simulator->model, block->size, &population);
	return false;
}

static struct hfc_sampled_block *remove_block(struct hfc_cache_simulator *simulator,
					      unsigned block_index)
{
	struct hfc_sampled_block *block =
		g_ptr_array_steal_index_fast(simulator->blocks, block_index);
	block->resident_mask &= ~(1U << simulator->index);
	simulator->used_bytes -= block->size;
	return block;
}

/* Returns a random index. It excludes the last block, which is the newest, unless that is alone. */
static unsigned select_candidate(struct hfc_cache_simulator *simulator)
{
	simulator->random_state = simulator->random_state * UINT64_C(6364136223846793005) + 1;
	return (unsigned)((simulator->random_state >> 32) * (simulator->blocks->len - 1) >> 32);
}

struct hfc_sampled_block *hfc_simulator_evict_block(struct hfc_cache_simulator *simulator)
{
	if (simulator->used_bytes <= simulator->capacity)
		return nullptr;
	unsigned victim = 0;
	float min_score = INFINITY;
	for (int i = 0; i < EVICTION_CANDIDATES; i++) {
		unsigned candidate = select_candidate(simulator);
		float score = hfc_eviction_model_get_score(simulator->model,
							   get_access_state(simulator, candidate));
		if (score < min_score) {
			min_score = score;
			victim = candidate;
		}
	}
	hfc_access_state state = get_access_state(simulator, victim);
	struct hfc_sampled_block *block = remove_block(simulator, victim);
	hfc_eviction_model_record_eviction(simulator->model, block->hash, state);
	return block;
}

void hfc_simulator_remove_content(struct hfc_cache_simulator *simulator,
				  const struct hfc_sampled_content *content)
{
	for (unsigned i = simulator->blocks->len; i--;) {
		const struct hfc_sampled_block *block = simulator->blocks->pdata[i];
		if (block->content == content)
			remove_block(simulator, i);
	}
}

void hfc_simulator_halve_capacity(struct hfc_cache_simulator *simulator, uint32_t max_rank)
{
	for (unsigned i = simulator->blocks->len; i--;) {
		const struct hfc_sampled_block *block = simulator->blocks->pdata[i];
		if (block->rank > max_rank)
			remove_block(simulator, i);
	}
	simulator->capacity /= 2;
	hfc_eviction_model_free(simulator->model);
	create_model(simulator);
}
