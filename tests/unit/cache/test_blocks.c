/* What goes in comes out, on every engine. */
#include <errno.h>
#include <sys/mman.h>

#include "core/protocol/memory_layout.h"
#include "tests/unit/cache/rig.h"

ENGINE_TEST(blocks, any_offset_finds_the_entry_that_reaches_furthest)
{
	open_cache(engine->spec, 4 * MIB, 8 * MIB);
	struct file file = file_of(1, 17000, 34000);
	use_file(&file);

	struct hfc_entry_handle piece;
	for (uint64_t offset = 0; offset < 34033; offset++) {
		uint64_t start = offset < 17000 ? 0 : 17000;
		if (!hfc_cache_find(cache, 1, offset, &piece) || piece.block.start != start ||
		    piece.cached_range.end != start + 17033 || piece.tier != HFC_L2)
			cr_assert_fail("at %ju", (uintmax_t)offset);
	}
	cr_assert_not(hfc_cache_find(cache, 1, 34033, &piece));
	cr_assert_not(hfc_cache_find(cache, 1, UINT64_MAX, &piece));
	cr_assert_not(hfc_cache_find(cache, 2, 0, &piece));
	cr_assert_eq(cached_part(&file), 1);
	cr_assert_eq(status().pinned, 0);
}

ENGINE_TEST(blocks, every_size_is_cached_and_counted_once)
{
	open_cache(engine->spec, 8 * MIB, 32 * MIB);
	uint64_t count = 0, bytes = 0;
	for (uint64_t size = 1; size < 6 * MIB; size = size * 3 + 1) {
		struct file file = file_of(size, size, size);
		file.admission = HFC_ADMIT_PREFETCH;
		cr_assert_eq(insert_block(&file, 0, 33), 0);
		cr_assert_eq(cached_part(&file), 1, "at once");
		hfc_cache_flush(cache);
		cr_assert_eq(cached_part(&file), 1);
		count++;
		bytes += size;
	}
	cr_assert_eq(status().tier[HFC_L2].blocks[HFC_BLOCK_DATA], count);
	cr_assert_eq(status().tier[HFC_L2].bytes[HFC_BLOCK_DATA], bytes);
}

STORE_TEST(blocks, a_block_of_64_mib_is_cached)
{
	open_cache(engine->spec, 80 * MIB, 96 * MIB);
	struct file file = file_of(1, 64 * MIB, 64 * MIB);
	use_file(&file);
	cr_assert_eq(cached_part(&file), 1);
}

CACHE_TEST(blocks, what_cannot_fit_is_refused_and_counted)
{
	open_cache("offheap", 0, MIB);
	struct file large = file_of(1, MIB, MIB), index = file_of(2, KIB, KIB);
	index.type = HFC_BLOCK_LEAF_INDEX;
	cr_assert_eq(insert_block(&large, 0, 0), -EFBIG);
	cr_assert_eq(insert_block(&index, 0, 0), -EFBIG);
	cr_assert_eq(counter(HFC_COUNT_FAILED_INSERTIONS), 2);

	struct file small = file_of(3, 4 * KIB, 4 * MIB);
	use_file(&small);
	cr_assert_gt(cached_part(&small), 0.2);
}

ENGINE_TEST(blocks, of_two_entries_for_a_block_the_larger_stays)
{
	open_cache(engine->spec, 4 * MIB, 8 * MIB);
	struct file file = file_of(1, 5000, 5000);
	for (const uint64_t *margin = (uint64_t[]){33, 3192, 40, 0}; *margin; margin++) {
		cr_assert_eq(insert_block(&file, 0, *margin), 0);
		hfc_cache_flush(cache);
	}
	struct hfc_usage usage;
	cr_assert(read_range(1, (struct hfc_range){0, 8192}, false));
	cr_assert(hfc_cache_get_content_usage(cache, 1, &usage));
	cr_assert_eq(usage.blocks[HFC_BLOCK_DATA], 1);
	cr_assert_eq(usage.bytes[HFC_BLOCK_DATA], 5000);
}

ENGINE_TEST(blocks, dropping_takes_one_content_or_its_data)
{
	open_cache(engine->spec, 4 * MIB, 8 * MIB);
	struct file data = file_of(1, 4000, 400000), other = file_of(2, 4000, 400000);
	struct file index = {.content = 1, .block_size = 4000, .type = HFC_BLOCK_LEAF_INDEX};
	use_file(&data);
	use_file(&data);
	use_file(&other);
	insert_block(&index, 200, 0);
	hfc_cache_flush(cache);

	hfc_cache_drop_data(cache, 1);
	cr_assert_eq(cached_part(&data), 0);
	cr_assert(read_range(1, (struct hfc_range){800000, 804000}, false));
	hfc_cache_drop(cache, 1);
	cr_assert_not(read_range(1, (struct hfc_range){800000, 804000}, false));

	size_t count;
	g_autofree uint64_t *contents = hfc_cache_list_contents(cache, &count);
	cr_assert(count == 1 && contents[0] == 2);
	cr_assert_eq(cached_part(&other), 1);
	cr_assert_eq(status().tier[HFC_L1].stored_bytes, 0);
	cr_assert_eq(counter(HFC_COUNT_L2_EVICTIONS), 0);
}

STORE_TEST(blocks, dropping_a_range_removes_each_entry_that_overlaps_it)
{
	open_cache(engine->spec, 4 * MIB, 8 * MIB);
	struct file file = file_of(1, 4000, 400000);
	use_file(&file);
	use_file(&file);
	hfc_cache_drop_range(cache, 1, (struct hfc_range){40010, 44001});
	cr_assert_not(read_range(1, (struct hfc_range){40010, 40011}, false));
	cr_assert_not(read_range(1, (struct hfc_range){44000, 44001}, false));
	cr_assert_float_eq(cached_part(&file), 0.97, 1e-9);
}

CACHE_TEST(blocks, pinned_bytes_outlast_their_entry)
{
	open_cache("offheap", MIB, 4 * MIB);
	struct file file = file_of(1, 16 * KIB, 16 * KIB), flood = file_of(2, 16 * KIB, 40 * MIB);
	use_file(&file);
	struct hfc_entry_handle piece;
	cr_assert(hfc_cache_find(cache, 1, 0, &piece) && hfc_cache_pin(cache, &piece));
	hfc_cache_drop(cache, 1);
	use_file(&flood);
	cr_assert(are_right(1, 0, piece.bytes, 16 * KIB));
	hfc_cache_unpin(cache, &piece);
}

CACHE_TEST(blocks, pinning_follows_an_entry_that_has_moved)
{
	open_cache("file:a", 4 * MIB, 8 * MIB);
	struct file file = file_of(1, 16 * KIB, 16 * KIB);
	struct hfc_entry_handle piece;
	insert_block(&file, 0, 0);
	cr_assert(hfc_cache_find(cache, 1, 0, &piece));
	hfc_cache_flush(cache);
	cr_assert(hfc_cache_pin(cache, &piece));
	cr_assert(are_right(1, 0, piece.bytes, 16 * KIB));
	hfc_cache_unpin(cache, &piece);
}

STORE_TEST(blocks, packing_saves_what_the_codec_does_and_hot_blocks_are_plain_in_l1)
{
	open_cache(engine->spec, 4 * MIB, 16 * MIB);
	struct hfc_view view = open_view();
	for (enum hfc_codec codec = HFC_CODEC_SNAPPY; codec <= HFC_CODEC_ZSTD; codec++) {
		struct file text = file_of(TEXT + codec, 16 * KIB, MIB);
		struct file noise = file_of(codec, 16 * KIB, MIB);
		text.codec = noise.codec = codec;
		use_file(&text);
		use_file(&noise);

		struct hfc_usage usage;
		hfc_cache_get_content_usage(cache, text.content, &usage);
		cr_assert_lt(usage.stored_bytes, MIB / 3);
		hfc_cache_get_content_usage(cache, noise.content, &usage);
		cr_assert_lt(usage.stored_bytes, MIB * 1.01);
		cr_assert_eq(cached_part(&text) + cached_part(&noise), 2);

		struct hfc_range block = {16 * KIB, 32 * KIB};
		cr_assert_not(view_range(&view, text.content, block));
		cr_assert(use_block(&text, 1));
		cr_assert(view_range(&view, text.content, block));
	}
	close_view(&view);
}

CACHE_TEST(blocks, a_client_reads_across_entries_and_its_hits_count)
{
	open_cache("offheap", MIB, 8 * MIB);
	struct hfc_view view = open_view();
	struct file hot = file_of(1, 5000, MIB), flood = file_of(2, 5000, 40 * MIB);
	use_file(&hot);
	cr_assert(view_range(&view, 1, (struct hfc_range){77, MIB - 5000}));
	cr_assert_not(view_range(&view, 1, (struct hfc_range){77, 2 * MIB}));
	use_file(&flood);
	cr_assert_eq(cached_part(&hot), 1);

	cr_assert_not(hfc_view_is_abandoned(&view));
	hfc_cache_abandon(cache);
	cr_assert(hfc_view_is_abandoned(&view));
	close_view(&view);
}

CACHE_TEST(blocks, marks_that_a_client_spoils_stall_nothing)
{
	open_cache("offheap", MIB, 4 * MIB);
	struct hfc_view view = open_view();
	struct file file = file_of(1, 16 * KIB, 16 * MIB);
	for (uint64_t block = 0; block < file.blocks; block++) {
		memset(view.access_states, block < 512 ? 0xff : (int)block, 4 * KIB);
		cr_assert_eq(insert_block(&file, block, 33), 0);
	}
	cr_assert_gt(cached_part(&file), 0.2);
	close_view(&view);
}

CACHE_TEST(blocks, a_view_stays_in_bounds_whatever_the_memory_holds)
{
	open_cache("offheap", MIB, MIB);
	struct file file = file_of(1, 300, 30000);
	use_file(&file);
	close_cache();

	struct hfc_view view = open_view();
	cr_assert_eq(mprotect((void *)view.tiers, view.tiers_size, PROT_READ | PROT_WRITE), 0);
	uint8_t *bytes = (uint8_t *)view.tiers, buffer[300];
	struct hfc_geometry geometry = ((const struct hfc_memory_header *)bytes)->geometry;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	unsigned hits = 0;
	for (int round = 0; round < 30000; round++) {
		uint64_t parts[] = {0, geometry.regions_offset + geometry.buckets_offset[HFC_RAM],
				    geometry.regions_offset + geometry.chunks_offset};
		uint8_t *spoilt =
			bytes + parts[round % 3] + g_rand_int(random) % (round % 3 ? 2800 : 256);
		uint8_t before = *spoilt;
		*spoilt = g_rand_int(random);
		struct hfc_view_hit hit;
		uint64_t offset = g_rand_int(random) % 30000;
		hits += hfc_view_copy(&view, 1, offset, buffer, sizeof(buffer), &hit,
				      &(struct hfc_entry_snapshot){});
		g_assert(hit.copied <= sizeof(buffer));
		if (round % 3 == 0 || round % 50)
			*spoilt = before;
	}
	cr_assert(hits > 1000 && hits < 30000);
	close_view(&view);
}
