/* Who gets the room, and how little of it is wasted. */
#include <errno.h>
#include <math.h>
#include <sys/stat.h>

#include "core/cache/shard.h"
#include "tests/unit/cache/rig.h"

static uint64_t data_bytes(enum hfc_tier tier)
{
	return status().tier[tier].bytes[HFC_BLOCK_DATA];
}

/* Uses blocks of `count` files at random, the first more often. */
static void churn(const struct file *files, unsigned count, unsigned uses)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	while (uses--) {
		const struct file *file = &files[g_rand_int(random) % count];
		use_block(file, (uint64_t)pow((double)file->blocks + 1, g_rand_double(random)) - 1);
	}
	hfc_cache_flush(cache);
}

STORE_TEST(space, nine_tenths_of_l2_hold_blocks_also_after_drops_and_another_size)
{
	open_cache(engine->spec, 0, 32 * MIB);
	struct file files[10];
	for (unsigned i = 0; i < 10; i++)
		files[i] = file_of(i + 1, 17 * KIB + i * 300, 64 * MIB);
	churn(files, 10, 7000);
	cr_assert_geq(data_bytes(HFC_L2), 0.9 * 32 * MIB, "%.3f", data_bytes(HFC_L2) / 32.0 / MIB);

	for (unsigned i = 1; i < 10; i++) {
		hfc_cache_drop(cache, files[i].content);
		files[i] = file_of(i + 11, 5 * KIB + i * 100, 64 * MIB);
	}
	churn(files + 1, 9, 18000);
	cr_assert_geq(data_bytes(HFC_L2), 0.9 * 32 * MIB, "%.3f", data_bytes(HFC_L2) / 32.0 / MIB);
	cr_assert_leq(status().tier[HFC_L2].stored_bytes, 32 * MIB);
}

CACHE_TEST(space, nine_tenths_of_a_device_hold_blocks_of_any_size)
{
	open_cache("file:a", 0, 32 * MIB);
	for (uint64_t size = 44 * KIB; size < MIB; size = size * 3 / 2) {
		struct file file = file_of(size, size, 80 * MIB);
		use_file(&file);
		double fill = (double)data_bytes(HFC_L2) / (32 * MIB);
		cr_expect_geq(fill, 0.9, "%.3f with %ju", fill, (uintmax_t)size);
		hfc_cache_drop(cache, size);
	}
}

CACHE_TEST(space, a_block_cut_by_a_device_outlasts_a_remount_and_is_replaced_whole)
{
	open_cache("file:a", 0, 16 * MIB);
	struct file file = file_of(1, 50000, 4 * MIB);
	use_file(&file);
	unmount();
	take_over();
	for (int round = 0; round < 2; round++) {
		cr_assert_eq(cached_part(&file), 1);
		cr_assert_eq(status().tier[HFC_L2].blocks[HFC_BLOCK_DATA], file.blocks);
		cr_assert_eq(data_bytes(HFC_L2), file.blocks * file.block_size);
		for (uint64_t block = 0; block < file.blocks; block++) {
			insert_block(&file, block, 4000);
			hfc_cache_flush(cache);
		}
	}
}

/* Three of these blocks fill a segment, and the padding of two writes is over 1/16 of that. */
CACHE_TEST(space, compaction_does_not_chase_its_own_padding)
{
	open_cache("file:a", 0, 16 * MIB);
	struct file file = file_of(1, 32800, 40 * MIB), gone = file_of(2, 32800, 32800);
	use_file(&gone);
	hfc_cache_drop(cache, 2); /* so that no later compaction starts a segment */
	for (uint64_t block = 0; block < file.blocks; block++) {
		use_block(&file, block);
		if (block % 2)
			hfc_cache_flush(cache);
		cr_assert_leq(counter(HFC_COUNT_DEVICE_WRITTEN_BYTES),
			      MIB + 3 * counter(HFC_COUNT_DEVICE_ADMITTED_BYTES));
	}
}

STORE_TEST(space, dropped_room_is_used_before_any_block_is_evicted)
{
	open_cache(engine->spec, MIB, 16 * MIB);
	struct file stays = file_of(1, 18000, 6 * MIB), goes = file_of(2, 18000, 6 * MIB);
	for (uint64_t block = 0; block < stays.blocks; block++) {
		use_block(&stays, block);
		use_block(&goes, block);
	}
	hfc_cache_flush(cache);
	hfc_cache_drop(cache, 2);
	struct file comes = file_of(3, 9000, 7 * MIB);
	use_file(&comes);
	cr_assert_eq(cached_part(&stays) + cached_part(&comes), 2);
	cr_assert_eq(status().tier[HFC_L2].evictions, 0);
}

STORE_TEST(space, memory_priority_borrows_idle_room_and_gives_it_back_unless_forced)
{
	for (int forced = 0; forced < 2; forced++) {
		open_cache(engine->spec, 0, 8 * MIB);
		close_cache();
		settings.force_memory = forced;
		take_over();
		struct file pinned = file_of(1 + forced, 16500, 6 * MIB);
		struct file flood = file_of(3 + forced, 16500, 16 * MIB);
		pinned.in_memory = true;
		use_file(&pinned);
		cr_assert_eq(cached_part(&pinned), 1);
		use_file(&flood);
		cr_assert_float_eq(cached_part(&pinned), forced ? 1 : 0.32, forced ? 0 : 0.03);
		hfc_cache_drop(cache, pinned.content);
		unmount();
	}
}

STORE_TEST(space, a_change_of_priority_holds_for_blocks_already_cached)
{
	open_cache(engine->spec, 0, 8 * MIB);
	struct file raised = file_of(1, 16500, MIB), lowered = file_of(2, 16500, 900 * KIB);
	struct file flood = file_of(3, 16500, 24 * MIB);
	lowered.in_memory = true;
	use_file(&raised);
	use_file(&lowered);
	hfc_cache_set_in_memory(cache, 1, true);
	hfc_cache_set_in_memory(cache, 2, false);
	cr_assert_eq(status().tier[HFC_L2].priority_bytes[HFC_MEMORY], raised.blocks * 16500);
	use_file(&flood);
	cr_assert_eq(cached_part(&raised), 1);
	cr_assert_lt(cached_part(&lowered), 0.5);
}

STORE_TEST(space, l1_lends_spare_room_and_takes_it_back)
{
	open_cache(engine->spec, 4 * MIB, 8 * MIB);
	struct file data = file_of(1, 16500, 32 * MIB), index = file_of(2, 4000, 3 * MIB);
	index.type = HFC_BLOCK_LEAF_INDEX;
	churn(&data, 1, 6000);
	cr_assert_gt(status().tier[HFC_L1].stored_bytes, 3 * MIB);
	use_file(&index);
	churn(&data, 1, 3000);
	cr_assert_eq(cached_part(&index), 1);
	cr_assert_leq(status().tier[HFC_L1].stored_bytes, 4 * MIB);
}

CACHE_TEST(space, a_full_l1_keeps_what_is_used_and_memory_blocks)
{
	open_cache("offheap", 4 * MIB, 4 * MIB);
	struct file used = file_of(1, 4000, MIB), pinned = file_of(2, 4000, 900 * KIB);
	pinned.in_memory = true;
	used.type = pinned.type = HFC_BLOCK_LEAF_INDEX;
	use_file(&pinned);
	for (uint64_t content = 3; content < 20; content++) {
		struct file cold = file_of(content, 4000, MIB);
		cold.type = HFC_BLOCK_BLOOM_CHUNK;
		use_file(&used);
		use_file(&cold);
	}
	cr_assert_eq(cached_part(&pinned), 1);
	cr_assert_gt(cached_part(&used), 0.85);
	cr_assert_gt(status().tier[HFC_L1].evictions, 3000);
}

CACHE_TEST(space, the_index_blocks_of_many_small_files_leave_a_device_its_data)
{
	open_cache("file:a", 8 * MIB, 8 * MIB);
	for (uint64_t content = 2; content < 8000; content++) {
		struct file trailer = {
			.content = content, .block_size = 900, .type = HFC_BLOCK_TRAILER};
		insert_block(&trailer, 0, 0);
	}
	struct file data = file_of(1, 16500, 4 * MIB);
	use_file(&data);
	cr_assert_eq(cached_part(&data), 1);
	cr_assert_gt(status().tier[HFC_L1].blocks[HFC_BLOCK_TRAILER], 4000);
}

CACHE_TEST(space, a_scan_reaches_a_full_device_only_when_it_comes_again)
{
	open_cache("file:a", 4 * MIB, 16 * MIB);
	struct file first = file_of(1, 16500, 20 * MIB), scan = file_of(2, 16500, 12 * MIB);
	use_file(&first);
	scan.admission = HFC_ADMIT_SCAN;
	uint64_t admitted = counter(HFC_COUNT_DEVICE_ADMITTED_BYTES);
	use_file(&scan);
	cr_assert_eq(counter(HFC_COUNT_DEVICE_ADMITTED_BYTES), admitted);
	cr_assert_gt(cached_part(&scan), 0.2, "read-ahead waits in RAM for its reader");
	use_file(&scan);
	cr_assert_gt(counter(HFC_COUNT_DEVICE_ADMITTED_BYTES), admitted + 6 * MIB);
}

STORE_TEST(space, a_scan_uses_only_free_and_demoted_space)
{
	open_cache(engine->spec, 0, 16 * MIB);
	struct file live = file_of(1, 16500, 7 * MIB), dead = file_of(2, 16500, 6 * MIB);
	struct file scan = file_of(3, 16500, 24 * MIB);
	scan.admission = HFC_ADMIT_SCAN;
	use_file(&live);
	use_file(&dead);
	use_file(&scan);
	/* The ghost table may take a block for a repeated one, which then evicts a few. */
	cr_assert_gt(cached_part(&live) + cached_part(&dead), 1.95);
	cr_assert_gt(data_bytes(HFC_L2), (live.blocks + dead.blocks) * 16500 + MIB / 2);

	hfc_cache_demote(cache, dead.content);
	scan.content += 2;
	use_file(&scan);
	cr_assert_gt(cached_part(&live), 0.95, "%s: %.3f", engine->spec, cached_part(&live));
	cr_assert_lt(cached_part(&dead), 0.25);
}

CACHE_TEST(space, a_repeated_scan_enters_a_full_offheap_l2_and_evicts_no_hot_block)
{
	open_cache("offheap", 0, 16 * MIB);
	struct file stale = file_of(1, 16500, 20 * MIB), hot = file_of(2, 16500, 4 * MIB);
	struct file scan = file_of(3, 16500, 8 * MIB);
	scan.admission = HFC_ADMIT_SCAN;
	use_file(&stale);
	use_file(&hot);
	use_file(&hot);
	use_file(&scan);
	cr_assert_lt(cached_part(&scan), 0.15);
	use_file(&scan);
	cr_assert_gt(cached_part(&scan), 0.8);
	cr_assert_eq(cached_part(&hot), 1);
}

STORE_TEST(space, memory_blocks_beyond_their_share_hit_as_often_as_others)
{
	open_cache(engine->spec, 0, 8 * MIB);
	struct file files[] = {file_of(1, 8200, 8 * MIB), file_of(2, 8200, 8 * MIB)};
	files[1].in_memory = true;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	for (unsigned i = 0; i < 8000; i++)
		use_block(&files[i % 2], g_rand_int(random) % files[0].blocks);
	hfc_cache_flush(cache);
	cr_assert_gt(cached_part(&files[1]), cached_part(&files[0]) - 0.12, "%.2f and %.2f",
		     cached_part(&files[1]), cached_part(&files[0]));
}

STORE_TEST(space, prefetch_stops_short_of_hot_blocks_and_of_its_own)
{
	open_cache(engine->spec, 0, 16 * MIB);
	struct file cold = file_of(1, 16500, 20 * MIB), hot = file_of(2, 16500, 4 * MIB);
	struct file ahead = file_of(3, 16500, 0);
	use_file(&cold);
	use_file(&hot);
	use_file(&hot);
	ahead.admission = HFC_ADMIT_PREFETCH;
	int err;
	while (!(err = insert_block(&ahead, ahead.blocks, 33)) && ahead.blocks < 2000)
		ahead.blocks++;
	hfc_cache_flush(cache);
	cr_assert_eq(err, -ENOSPC);
	cr_assert_gt(ahead.blocks, 250);
	cr_assert_gt(cached_part(&hot), 0.99);
	cr_assert_gt(cached_part(&ahead), 0.99);
	cr_assert_eq(counter(HFC_COUNT_FAILED_INSERTIONS), 0);
}

static void *prefetch_until_full(void *content)
{
	struct file ahead = file_of(GPOINTER_TO_SIZE(content), 66000, 32 * MIB);
	ahead.admission = HFC_ADMIT_PREFETCH;
	for (uint64_t block = 0; block < ahead.blocks && !insert_block(&ahead, block, 33);)
		block++;
	return NULL;
}

/* Dead bytes that are too few to compact look like spare room. So do copies in progress. */
STORE_TEST(space, prefetch_evicts_no_hot_block_for_room_that_only_seems_spare)
{
	open_cache(engine->spec, 0, 16 * MIB);
	struct file hot = file_of(1, 16500, 11 * MIB), gone = file_of(2, 300, 0);
	for (uint64_t block = 0; block < hot.blocks; block++) {
		use_block(&hot, block);
		use_block(&gone, block);
	}
	use_file(&hot);
	hfc_cache_drop(cache, 2);

	GThread *threads[4];
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		threads[i] = g_thread_new(NULL, prefetch_until_full, GSIZE_TO_POINTER(3 + i));
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		g_thread_join(threads[i]);
	hfc_cache_flush(cache);
	cr_assert_eq(cached_part(&hot), 1);
	cr_assert_gt(data_bytes(HFC_L2), 13 * MIB);
}

CACHE_TEST(space, prefetch_spares_blocks_that_only_clients_have_hit)
{
	open_cache("offheap", 0, 16 * MIB);
	struct file hot = file_of(1, 16500, 11 * MIB);
	use_file(&hot);
	struct hfc_view view = open_view();
	cr_assert(view_range(&view, 1, (struct hfc_range){0, hot.blocks * hot.block_size}));
	close_view(&view);
	hfc_cache_flush(cache);
	prefetch_until_full(GSIZE_TO_POINTER(2));
	cr_assert_eq(cached_part(&hot), 1);
}

CACHE_TEST(space, skewed_reads_write_little_more_than_they_admit)
{
	open_cache("file:a", 0, 16 * MIB);
	struct file file = file_of(1, 8 * KIB, 80 * MIB);
	churn(&file, 1, 25000);
	double ratio = (double)counter(HFC_COUNT_DEVICE_WRITTEN_BYTES) /
		       (double)counter(HFC_COUNT_DEVICE_ADMITTED_BYTES);
	cr_assert(ratio > 1 && ratio < 1.5, "%.2f", ratio);
}

/* Reads random blocks of `file`. Returns the fraction of the misses that the device admitted. */
static double read_uniformly(const struct file *file, GRand *random, unsigned read_count)
{
	uint64_t start_bytes = counter(HFC_COUNT_DEVICE_ADMITTED_BYTES), miss_count = 0;
	for (unsigned i = 0; i < read_count; i++)
		miss_count += !use_block(file, g_rand_int(random) % file->blocks);
	hfc_cache_flush(cache);
	return (double)(counter(HFC_COUNT_DEVICE_ADMITTED_BYTES) - start_bytes) /
	       (double)(miss_count * file->block_size);
}

CACHE_TEST(space, a_device_admits_few_misses_of_uniform_reads_until_the_load_changes)
{
	open_cache("file:a", 0, 16 * MIB);
	close_cache();
	settings.write_queue_size = MIB;
	take_over();
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct file large = file_of(1, 8200, 160 * MIB), small = file_of(2, 8200, 6 * MIB);
	read_uniformly(&large, random, 8000);
	double admitted_fraction = read_uniformly(&large, random, 8000);
	cr_assert_lt(admitted_fraction, 0.5, "%.3f", admitted_fraction);
	cr_assert_gt(cached_part(&large), 0.08);

	read_uniformly(&small, random, 8 * small.blocks);
	cr_assert_gt(cached_part(&small), 0.9);
}

/* Reads 100 hot blocks of `file` as often as all its others. Returns the evictions per miss. */
static double read_with_uniform_tail(const struct file *file, GRand *random, unsigned read_count)
{
	uint64_t initial_evictions = status().tier[HFC_L2].evictions, miss_count = 0;
	for (unsigned i = 0; i < read_count; i++)
		miss_count += !use_block(file, g_rand_int(random) % (i % 2 ? 100 : file->blocks));
	hfc_cache_flush(cache);
	return (double)(status().tier[HFC_L2].evictions - initial_evictions) / (double)miss_count;
}

CACHE_TEST(space, few_misses_of_a_uniform_tail_are_compressed)
{
	open_cache("offheap", 0, 8 * MIB);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct file file = file_of(1, 8200, 40 * MIB);
	file.codec = HFC_CODEC_LZ4;
	file.is_adaptive = true;
	read_with_uniform_tail(&file, random, 30'000);
	double admitted_fraction = read_with_uniform_tail(&file, random, 20'000);
	cr_assert_lt(admitted_fraction, 0.6, "%.3f", admitted_fraction);
	cr_assert(read_range(1, (struct hfc_range){0, 100 * file.block_size}, false));
}

CACHE_TEST(space, uniform_reads_do_not_favor_an_uncompressed_file)
{
	open_cache("offheap", 0, 8 * MIB);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct file compressed = file_of(TEXT, 8200, 30 * MIB), plain = file_of(1, 8200, 30 * MIB);
	compressed.codec = HFC_CODEC_LZ4;
	compressed.is_adaptive = true;
	for (int i = 0; i < 40'000; i++)
		use_block(i % 2 ? &compressed : &plain, g_rand_int(random) % plain.blocks);
	hfc_cache_flush(cache);
	double ratio = cached_part(&compressed) / cached_part(&plain);
	cr_assert_gt(ratio, 0.8, "%.3f", ratio);
}

static uint64_t resident(void)
{
	struct stat about;
	cr_assert_eq(fstat(memory.tiers_fd, &about), 0);
	return about.st_blocks * 512;
}

STORE_TEST(space, tiny_blocks_keep_to_the_budget_and_their_index_is_given_back)
{
	open_cache(engine->spec, 4 * MIB, 16 * MIB);
	bool on_device = status().persistent;
	struct file tiny = on_device ? file_of(1, 40, 6 * MIB) : file_of(1, 100, 12 * MIB);
	use_file(&tiny);
	struct hfc_cache_status now = status();
	cr_assert_gt(now.tier[HFC_L2].blocks[HFC_BLOCK_DATA], 30000);
	cr_assert_gt(now.tier[HFC_L2].evictions, 1000);
	if (on_device)
		cr_assert_lt(now.index_bytes, 5 * MIB);
	else
		cr_assert_lt(now.index_bytes + now.tier[HFC_L2].stored_bytes, 17 * MIB + 1);
	cr_assert_lt(resident(), (on_device ? 4 + 4 + 2 : 4 + 16 + 18) * MIB);

	hfc_cache_drop(cache, 1);
	struct file usual = file_of(2, 18000, 24 * MIB);
	use_file(&usual);
	cr_assert_lt(status().index_bytes, 512 * KIB);
	cr_assert_gt(data_bytes(HFC_L2), 0.88 * 16 * MIB);
}

/* The writer takes an open segment only once a second, and until then no block would get in. */
CACHE_TEST(space, a_queue_that_is_full_within_one_segment_is_handed_to_the_writer)
{
	open_cache("offheap", 256 * MIB, 4 * MIB);
	struct file packed = file_of(1, 66000, 256 * MIB), plain = file_of(2, 66000, 8 * MIB);
	use_file(&plain);
	packed.codec = HFC_CODEC_LZ4;
	uint64_t block = 0;
	while (block < packed.blocks && !insert_block(&packed, block, 33))
		block++;
	cr_assert_lt(block, packed.blocks);

	pthread_mutex_lock(&cache->shards->lock);
	uint32_t open = cache->shards->ram.open[HFC_QUEUE_WRITE_PENDING];
	uint32_t held_back = open ? cache->shards->ram.segments[open].fill : 0;
	pthread_mutex_unlock(&cache->shards->lock);
	cr_assert_leq(held_back, settings.l2_size / 8);
}
