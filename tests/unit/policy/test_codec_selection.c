/* The codec that COMPRESS=auto selects, from measurements and from sampled blocks. */
#include <criterion/criterion.h>
#include <glib.h>

#include "core/base/clock.h"
#include "core/policy/codec_selection.h"

constexpr size_t BLOCK_LENGTH = 16 << 10;

static struct hfc_codec_selection compute_selection(double lz4_ratio, double zstd_ratio,
						    int64_t miss_microseconds)
{
	return hfc_compute_codec_selection(&(struct hfc_codec_measurements){
		.miss_time = (double)(miss_microseconds * HFC_MICROSECOND),
		.block_length = BLOCK_LENGTH,
		.codecs[HFC_CODEC_LZ4] = {BLOCK_LENGTH / lz4_ratio, 5 * HFC_MICROSECOND},
		.codecs[HFC_CODEC_ZSTD] = {BLOCK_LENGTH / zstd_ratio, 18 * HFC_MICROSECOND},
		.codecs[HFC_CODEC_SPLIT_ZSTD] = {BLOCK_LENGTH, 30 * HFC_MICROSECOND},
	});
}

Test(codec_selection, slower_misses_justify_a_stronger_codec)
{
	cr_assert_eq(compute_selection(2.7, 5, 5).codec, HFC_CODEC_NONE);
	cr_assert_eq(compute_selection(2.7, 5, 30).codec, HFC_CODEC_LZ4);
	cr_assert_eq(compute_selection(2.7, 5, 1000).codec, HFC_CODEC_ZSTD);
	cr_assert_eq(compute_selection(5, 5, 1000).codec, HFC_CODEC_LZ4);
	cr_assert_eq(compute_selection(2.7, 5, 0).codec, HFC_CODEC_ZSTD);
}

Test(codec_selection, a_low_ratio_pays_only_with_slow_misses)
{
	cr_assert_eq(compute_selection(1, 1.2, 150).codec, HFC_CODEC_NONE);
	cr_assert_eq(compute_selection(1, 1.2, 1000).codec, HFC_CODEC_ZSTD);
	cr_assert_eq(compute_selection(1, 1.05, 100'000).codec, HFC_CODEC_NONE);
}

Test(codec_selection, slower_misses_leave_less_space_to_uncompressed_copies)
{
	cr_assert_float_eq(compute_selection(2.7, 5, 180).uncompressed_share, 0.1, 0.001);
	cr_assert_float_eq(compute_selection(2.7, 5, 1800).uncompressed_share, 0.01, 0.001);
}

Test(codec_selection, one_stall_barely_changes_the_miss_time)
{
	struct hfc_codec_selector selector = {};
	hfc_record_miss_time(&selector, HFC_SECOND);
	for (int i = 0; i < 100; i++)
		hfc_record_miss_time(&selector, 10 * HFC_MICROSECOND);
	hfc_record_miss_time(&selector, HFC_SECOND);
	cr_assert_lt(hfc_get_codec_measurements(&selector).miss_time, 13 * HFC_MICROSECOND);

	for (int i = 0; i < 200; i++)
		hfc_record_miss_time(&selector, HFC_MILLISECOND);
	cr_assert_gt(hfc_get_codec_measurements(&selector).miss_time, 0.9 * HFC_MILLISECOND);
}

Test(codec_selection, a_few_samples_follow_a_change_of_the_data)
{
	static uint8_t random_block[BLOCK_LENGTH], zero_block[BLOCK_LENGTH];
	for (size_t i = 0; i < BLOCK_LENGTH; i++)
		random_block[i] = g_random_int();
	struct hfc_codec_selector selector = {};
	hfc_record_miss_time(&selector, HFC_SECOND);
	for (int i = 0; i < 4096; i++)
		g_assert(!hfc_select_codec(&selector, random_block, BLOCK_LENGTH).codec);
	cr_assert_leq(selector.block_sample_count, 4096 / 200);

	for (int i = 0; i < 512; i++)
		hfc_select_codec(&selector, zero_block, BLOCK_LENGTH);
	cr_assert_neq(hfc_select_codec(&selector, zero_block, BLOCK_LENGTH).codec, HFC_CODEC_NONE);
}
