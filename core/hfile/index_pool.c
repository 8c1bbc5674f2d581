/*
 * The decoded index blocks of all files, by recency. A file's number is never used again, so the
 * blocks of a forgotten file need no search: they grow old and leave.
 */
#include "core/base/lock.h"
#include "core/hfile/index.h"

/* What the allocator, the reference count and the table add to a block. */
enum {
	BLOCK_OVERHEAD = 112
};

static struct {
	pthread_mutex_t lock;
	GHashTable *blocks; /* a set: each block starts with its key */
	GQueue recency;	    /* the newest at the head */
	size_t bytes;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static guint hash_key(gconstpointer pointer)
{
	const struct hfc_index_key *key = pointer;
	const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
	return (key->file * golden + key->offset) * golden >> 32;
}

static gboolean keys_are_equal(gconstpointer one, gconstpointer other)
{
	const struct hfc_index_key *a = one, *b = other;
	return a->file == b->file && a->offset == b->offset;
}

static size_t cost_of(const struct hfc_decoded_index *index)
{
	return sizeof(*index) + index->count * sizeof(*index->children) + BLOCK_OVERHEAD;
}

struct hfc_decoded_index *hfc_index_pool_find(struct hfc_index_key key)
{
	HFC_LOCKED(&pool.lock);
	struct hfc_decoded_index *index =
		pool.blocks ? g_hash_table_lookup(pool.blocks, &key) : NULL;
	if (!index)
		return NULL;
	g_queue_unlink(&pool.recency, &index->recency);
	g_queue_push_head_link(&pool.recency, &index->recency);
	return g_atomic_rc_box_acquire(index);
}

static void drop_oldest(void)
{
	struct hfc_decoded_index *index = g_queue_pop_tail_link(&pool.recency)->data;
	g_hash_table_remove(pool.blocks, index);
	pool.bytes -= cost_of(index);
	hfc_index_release(index);
}

void hfc_index_pool_add(struct hfc_decoded_index *index)
{
	HFC_LOCKED(&pool.lock);
	if (!pool.blocks)
		pool.blocks = g_hash_table_new(hash_key, keys_are_equal);
	if (g_hash_table_contains(pool.blocks, index))
		return;

	while (pool.bytes + cost_of(index) > HFC_INDEX_POOL_BYTES)
		drop_oldest();
	g_hash_table_add(pool.blocks, g_atomic_rc_box_acquire(index));
	g_queue_push_head_link(&pool.recency, &index->recency);
	pool.bytes += cost_of(index);
}

size_t hfc_index_pool_bytes(void)
{
	HFC_LOCKED(&pool.lock);
	return pool.bytes;
}
