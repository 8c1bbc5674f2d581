#include "core/cache/adaptive_compression.h"

#include "core/cache/batch.h"
#include "core/cache/capacity.h"
#include "core/cache/entries.h"
#include "core/cache/ram_allocation.h"

/* More than the reclaimer frees at once, so that a full L2 defers nothing. */
constexpr int64_t MIN_FREE_SEGMENTS = 2;

/* Compressing a block that is already on a device costs a read and a second write. */
constexpr uint32_t MIN_FREE_DEVICE_DIVISOR = 2;

constexpr uint64_t MIN_BACKLOG_SEGMENTS = 3;
constexpr uint64_t BACKLOG_DIVISOR = 64;

/* The share is the mean over about this many inserts, of all families. */
constexpr float SHARE_WINDOW = 256;

bool hfc_should_defer_compression(const struct hfc_shard *shard)
{
	const struct hfc_segment_store *device = &shard->device;
	if (hfc_shard_has_device(shard))
		return hfc_store_count_free(device) > device->count / MIN_FREE_DEVICE_DIVISOR;
	return hfc_get_free_space(shard).l2 + (int64_t)shard->ram.reclaimable_demoted_bytes >
	       MIN_FREE_SEGMENTS * hfc_store_get_segment_size(&shard->ram);
}

bool hfc_is_compression_behind(const struct hfc_shard *shard)
{
	uint64_t max_backlog = MAX(MIN_BACKLOG_SEGMENTS << shard->ram.shift,
				   shard->capacity[HFC_L2] / BACKLOG_DIVISOR);
	return !hfc_shard_has_device(shard) &&
	       shard->ram.filled_bytes[HFC_QUEUE_WRITE_PENDING] > max_backlog;
}

void hfc_record_compression_mode(struct hfc_shard *shard, const struct hfc_insert *insert,
				 bool is_deferred)
{
	/* A record has no bit for this, and offheap's deferred blocks skip the write queue. */
	struct hfc_cached_content *content =
		hfc_content_table_find(&shard->contents, insert->content);
	if (content)
		content->defers_compression = is_deferred && hfc_shard_has_device(shard);

	shard->compression_expiry_tick = hfc_shard_get_tick(shard) + HFC_TICKS_PER_FILL;

	float *mean = &shard->header->uncompressed_share, share = insert->uncompressed_share;
	if (share > 0)
		*mean = *mean > 0 ? *mean + (share - *mean) / SHARE_WINDOW : share;
}

int64_t hfc_get_idle_copy_bytes(const struct hfc_shard *shard)
{
	struct hfc_free_space space = hfc_get_free_space(shard);
	if (!hfc_may_copies_use_l2(shard))
		return space.l1 + (int64_t)shard->ram.charged_to_l1_bytes;
	int64_t unused_bytes = space.l1 + space.l2 + (int64_t)shard->candidates.total_bytes;
	int64_t unused_share = -hfc_get_excess_copy_bytes(shard);
	return MAX(unused_bytes, unused_share);
}

/* Compresses and moves the segment's entries that belong in `queue`. */
static void move_compressed(struct hfc_shard *shard, struct hfc_batch *batch, uint32_t segment,
			    enum hfc_queue queue, enum hfc_queue destination)
{
	while (hfc_batch_collect(batch, shard, &shard->ram, segment, queue)) {
		hfc_batch_compress(batch, shard);
		for (unsigned i = 0; i < batch->count; i++) {
			const struct hfc_batch_item *item = &batch->items[i];
			hfc_ram_move(shard, destination, &item->source, item->destination,
				     item->bytes);
		}
	}
}

bool hfc_compress_resident_segment(struct hfc_shard *shard)
{
	uint32_t segment = hfc_select_compression_candidate(&shard->candidates);
	if (!segment)
		return false;
	g_autofree struct hfc_batch *batch = g_new0(struct hfc_batch, 1);
	/* An entry's priority may change while the lock is released. */
	while (shard->ram.segments[segment].entry_count) {
		move_compressed(shard, batch, segment, HFC_QUEUE_MEMORY, HFC_QUEUE_MEMORY);
		move_compressed(shard, batch, segment, HFC_QUEUE_ADMITTED, HFC_QUEUE_REINSERTED);
	}
	hfc_batch_free_buffer(batch);
	hfc_free_segment(shard, &shard->ram, segment);
	return true;
}
