/* Read-ahead of look-aside clients: its cost model, and the runs that keep its bytes. */
#include <criterion/criterion.h>
#include <glib.h>

#include "core/base/clock.h"
#include "core/client/read_ahead_model.h"
#include "core/client/read_run.h"

constexpr size_t BLOCK_LENGTH = 16 << 10;
constexpr size_t HEADER_LENGTH = 33;
constexpr uint64_t FILE_SIZE = 64 * BLOCK_LENGTH + 100;

/*
 * Simulates misses that a run of `remaining_blocks` follows, on an origin with this latency and
 * this transfer time for each block. Returns the fraction of the last 320 that read ahead.
 */
static double simulate_misses(struct hfc_read_ahead_model *model, unsigned remaining_blocks,
			      int64_t latency, int64_t block_time)
{
	unsigned extended_count = 0;
	for (int i = -3200; i < 320; i++) {
		size_t blocks = hfc_select_read_ahead_length(model, BLOCK_LENGTH) / BLOCK_LENGTH;
		hfc_record_fetch_time(model, blocks, latency + (int64_t)(1 + blocks) * block_time);
		hfc_record_remaining_length(model, remaining_blocks * BLOCK_LENGTH);
		if (blocks)
			hfc_record_avoided_fetches(model, MIN(blocks, remaining_blocks));
		extended_count += i >= 0 && blocks;
	}
	return extended_count / 320.0;
}

Test(read_ahead, follows_the_workload_and_the_origin)
{
	struct hfc_read_ahead_model model = {};
	cr_assert_eq(simulate_misses(&model, 0, HFC_MILLISECOND, 1), 0, "Gets");
	cr_assert_gt(simulate_misses(&model, 3, HFC_MILLISECOND, 1), 0.95, "scans");
	cr_assert_lt(simulate_misses(&model, 3, 1, HFC_MILLISECOND), 0.05, "a slow link");
	cr_assert_gt(simulate_misses(&model, 3, HFC_MILLISECOND, 1), 0.95, "scans again");
	cr_assert_eq(simulate_misses(&model, 0, HFC_MILLISECOND, 1), 0, "Gets again");
}

Test(read_ahead, has_a_maximum_length)
{
	struct hfc_read_ahead_model model = {};
	simulate_misses(&model, 1000, HFC_MILLISECOND, 1);
	cr_assert_eq(MAX(hfc_select_read_ahead_length(&model, BLOCK_LENGTH),
			 hfc_select_read_ahead_length(&model, BLOCK_LENGTH)),
		     HFC_READ_AHEAD_MAX);
	cr_assert_eq(hfc_select_read_ahead_length(&model, HFC_READ_AHEAD_MAX + 1), 0);
}

/* A file's bytes start at an offset of its number in these. */
static uint8_t origin_bytes[FILE_SIZE + 32];

static void fill_origin(GRand *random)
{
	for (size_t i = 0; i < sizeof(origin_bytes); i++)
		origin_bytes[i] = g_rand_int(random);
}

struct read_counts {
	unsigned served_count, extended_count;
	unsigned backward_seek_count;
	uint64_t fetched_end;
};

/* Reads a block and the next header, as a client does if nothing is cached. */
static void read_block(const struct hfc_file *file, uint64_t block_index,
		       struct read_counts *counts)
{
	uint64_t start = block_index * BLOCK_LENGTH;
	struct hfc_range range = {start, MIN(start + BLOCK_LENGTH + HEADER_LENGTH, FILE_SIZE)};
	const uint8_t *expected = origin_bytes + file->number + start;
	uint8_t buffer[BLOCK_LENGTH + HEADER_LENGTH];
	hfc_advance_read_run(file, range);
	size_t served_length = hfc_serve_run_miss(file, range, buffer);
	g_assert_cmpmem(buffer, served_length, expected, served_length);
	if (served_length == hfc_range_length(range)) {
		counts->served_count++;
		return;
	}
	range.start += served_length;
	struct hfc_range fetched = {range.start, range.end + hfc_plan_read_ahead(file, range)};
	counts->backward_seek_count += fetched.start + HEADER_LENGTH < counts->fetched_end;
	counts->fetched_end = fetched.end;
	g_assert_cmpuint(fetched.end, <=, FILE_SIZE);
	counts->extended_count += fetched.end > range.end;
	g_assert_cmpuint(hfc_complete_run_fetch(file, expected + served_length, &fetched), >, 0);
	g_assert_cmpuint(fetched.end, ==, range.end);
}

Test(read_ahead, interleaved_runs_get_the_bytes_of_their_own_file)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	fill_origin(random);
	struct hfc_file file = {.attributes.size = FILE_SIZE};
	struct read_counts counts = {};
	uint64_t block_index = 0;
	for (int i = 0; i < 50'000; i++) {
		/* The next file often continues at the same offset. */
		if (g_rand_int(random) % 6 == 0)
			file.number = 1 + g_rand_int(random) % 24;
		block_index = (g_rand_int(random) % 6 ? block_index + 1 : g_rand_int(random)) % 65;
		read_block(&file, block_index, &counts);
	}
	cr_assert_gt(counts.served_count, 500);
}

Test(read_ahead, gets_fetch_only_their_block)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct hfc_file file = {.number = 1, .attributes.size = FILE_SIZE};
	struct read_counts counts = {};
	for (int i = 0; i < 20'000; i++) {
		uint64_t block_index = g_rand_int(random) % 63;
		read_block(&file, block_index, &counts);
		if (g_rand_int(random) % 10 == 0) /* the row ends in the next block */
			read_block(&file, block_index + 1, &counts);
	}
	cr_assert_eq(counts.extended_count, 0);
}

/* Reads on from the start of `file` until a fetch is extended. Returns the next block's index. */
static uint64_t read_until_extended(const struct hfc_file *file)
{
	struct read_counts counts = {};
	uint64_t block_index = 0;
	while (!counts.extended_count) {
		cr_assert_lt(block_index, FILE_SIZE / BLOCK_LENGTH);
		read_block(file, block_index++, &counts);
	}
	return block_index;
}

Test(read_ahead, a_long_run_never_seeks_backward)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	fill_origin(random);
	struct hfc_file file = {.number = 1, .attributes.size = FILE_SIZE};
	struct read_counts counts = {};
	for (uint64_t block_index = 0; block_index * BLOCK_LENGTH < FILE_SIZE; block_index++)
		read_block(&file, block_index, &counts);
	cr_assert_gt(counts.extended_count, 1);
	cr_assert_eq(counts.backward_seek_count, 0);
}

Test(read_ahead, a_run_survives_reads_of_seven_other_files)
{
	struct hfc_file file = {.number = 1, .attributes.size = FILE_SIZE}, other_file = file;
	uint64_t block_index = read_until_extended(&file);
	for (int i = 0; i < 7; i++) {
		other_file.number += 8;
		hfc_advance_read_run(&other_file, (struct hfc_range){0, BLOCK_LENGTH});
	}
	struct read_counts counts = {};
	read_block(&file, block_index, &counts);
	cr_assert_eq(counts.served_count, 1);
}

static void *invalidate_read_ahead(void *)
{
	hfc_invalidate_read_ahead();
	return nullptr;
}

Test(read_ahead, another_thread_invalidates_the_bytes)
{
	struct hfc_file file = {.number = 1, .attributes.size = FILE_SIZE};
	uint64_t block_index = read_until_extended(&file);
	g_thread_join(g_thread_new(nullptr, invalidate_read_ahead, nullptr));
	struct read_counts counts = {};
	read_block(&file, block_index, &counts);
	cr_assert_eq(counts.served_count, 0);
}
