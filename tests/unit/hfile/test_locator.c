#include <errno.h>

#include "core/hfile/encoding.h"
#include "core/hfile/index.h"
#include "tests/unit/hfile/image.h"

typedef struct hfc_locator Locator;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Locator, hfc_locator_free)

static const struct hfc_recipe deep = {.size = 30000, .bloom = true};

static int locate(Locator *locator, Image *image, uint64_t offset, struct hfc_span *span)
{
	return hfc_locate(locator, offset, &(struct hfc_block_source){image_read, image}, span);
}

/* Whether the span is the data block at `offset`, or a run of other blocks that has it. */
static bool span_is_right(const Image *image, struct hfc_span span, uint64_t offset)
{
	uint64_t at = span.start;
	bool holds_it = false;
	for (; at < span.end; at += image_header(image, at).size) {
		if (hfc_block_is_data(image_header(image, at).type) != span.is_data ||
		    (span.is_data && at != offset))
			return false;
		holds_it |= at == offset;
	}
	return holds_it && at == span.end;
}

static bool agrees_with_headers(Locator *locator, Image *image)
{
	for (uint64_t offset = 0, end; offset < image->trailer.offset; offset = end) {
		end = offset + image_header(image, offset).size;
		struct hfc_span first, last;
		if (locate(locator, image, offset, &first) ||
		    locate(locator, image, end - 1, &last) || first.start != last.start ||
		    first.end != last.end || !span_is_right(image, first, offset))
			return false;
	}
	return true;
}

static void assert_useless(Image *image)
{
	g_autoptr(Locator) locator = hfc_locator_new(&image->trailer);
	struct hfc_span span;
	cr_assert_eq(locate(locator, image, 0, &span), -ENOTSUP);
	cr_assert_eq(hfc_locate(locator, 0, NULL, &span), -ENOTSUP, "it is remembered");
	cr_assert_leq(image->reads, 2 * HFC_INDEX_LEVELS_MAX);
}

Test(locator, agrees_with_the_headers_of_the_corpus)
{
	g_auto(GStrv) paths = corpus_hfiles();
	for (char **path = paths; *path; path++) {
		g_autoptr(Image) image = image_load(*path);
		g_autoptr(Locator) locator = hfc_locator_new(&image->trailer);
		if (strstr(*path, "-v1.0-") || strstr(*path, "-encrypted"))
			assert_useless(image);
		else
			cr_assert(agrees_with_headers(locator, image), "%s", *path);
	}
}

Test(locator, agrees_with_the_headers_of_random_samples)
{
	static const enum hfc_hfile_codec codecs[] = {
		HFC_HFILE_NONE, HFC_HFILE_GZ, HFC_HFILE_SNAPPY, HFC_HFILE_LZ4, HFC_HFILE_ZSTD};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	uint32_t deepest = 0;
	for (int seed = 0; seed < 100; seed++) {
		g_autoptr(Image) image = image_of((struct hfc_recipe){
			.size = g_rand_int_range(random, 0, 1 << seed % 18),
			.block_max = g_rand_int_range(random, 100, 600),
			.index_block_size = g_rand_int_range(random, 0, 500),
			.codec = codecs[seed % G_N_ELEMENTS(codecs)],
			.bloom = g_rand_boolean(random),
			.seed = seed,
		});
		g_autoptr(Locator) locator = hfc_locator_new(&image->trailer);
		cr_assert(agrees_with_headers(locator, image), "seed %d", seed);
		deepest = MAX(deepest, image->trailer.index_levels);
	}
	cr_assert_geq(deepest, 4);
}

Test(locator, reads_only_what_it_needs_and_only_once)
{
	g_autoptr(Image) image =
		image_of((struct hfc_recipe){.size = 200000, .index_block_size = 4000});
	cr_assert_eq(image->trailer.index_levels, 2);
	g_autoptr(Locator) locator = hfc_locator_new(&image->trailer);
	struct hfc_span span;
	cr_assert_eq(hfc_locate(locator, 1000, NULL, &span), -EAGAIN);
	cr_assert_eq(locate(locator, image, 1000, &span), 0);
	cr_assert_eq(image->reads, 2);
	cr_assert_eq(hfc_locate(locator, 2000, NULL, &span), 0);
	cr_assert_eq(hfc_locate(locator, 100000, NULL, &span), -EAGAIN);
}

static int fail_with(void *err, uint8_t *bytes, size_t length, uint64_t offset)
{
	return *(int *)err;
}

Test(locator, an_error_of_the_source_is_passed_on_and_forgotten)
{
	g_autoptr(Image) image = image_of(deep);
	g_autoptr(Locator) locator = hfc_locator_new(&image->trailer);
	int errors[] = {-EIO, -ENOTSUP};
	struct hfc_span span;
	for (size_t i = 0; i < G_N_ELEMENTS(errors); i++)
		cr_assert_eq(hfc_locate(locator, 0,
					&(struct hfc_block_source){fail_with, &errors[i]}, &span),
			     errors[i]);
	cr_assert(agrees_with_headers(locator, image));
}

Test(locator, an_index_that_lists_itself_is_refused)
{
	g_autoptr(Image) image = image_of(deep);
	uint64_t offset = image_find(image, HFC_BLOCK_INTERMEDIATE_INDEX);
	uint8_t *payload = image_unseal(image, offset);
	hfc_store32(payload, 1);
	hfc_store64(payload + 12, offset);
	hfc_store32(payload + 20, image_header(image, offset).size);
	assert_useless(image);
}

Test(locator, a_false_depth_is_refused)
{
	g_autoptr(Image) image = image_of(deep);
	const uint32_t depths[] = {0, image->trailer.index_levels + 1,
				   image->trailer.index_levels - 1, HFC_INDEX_LEVELS_MAX + 1,
				   UINT32_MAX};
	for (size_t i = 0; i < G_N_ELEMENTS(depths); i++) {
		image->trailer.index_levels = depths[i];
		image->reads = 0;
		assert_useless(image);
	}
}

Test(locator, absurd_counts_and_sizes_are_refused)
{
	/* The leaf's unpacked size, its count, and the size of the first of its four entries. */
	static const int fields[] = {HFC_HEADER_PLAIN_SIZE, HFC_HEADER_MAX,
				     HFC_HEADER_MAX + 24 + 8};
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		g_autoptr(Image) image = image_of(deep);
		uint64_t leaf = image_find(image, HFC_BLOCK_LEAF_INDEX);
		image_unseal(image, leaf);
		hfc_store32(image->bytes + leaf + fields[i], INT32_MAX);
		assert_useless(image);
	}
}

Test(locator, an_index_block_whose_checksum_fails_is_not_used)
{
	g_autoptr(Image) image = image_of(deep);
	image->bytes[image->trailer.root_index + HFC_HEADER_MAX + 20] ^= 1; /* in a key */
	assert_useless(image);
}

Test(locator, long_keys_may_have_either_kind_of_length)
{
	static const uint8_t lengths[][2] = {{0x8f, 200}, {0xc8, 0x01}};
	for (size_t kind = 0; kind < G_N_ELEMENTS(lengths); kind++) {
		uint8_t root[2][12 + 2 + 200] = {0};
		for (int i = 0; i < 2; i++) {
			hfc_store64(root[i], 100 * i);
			hfc_store32(root[i] + 8, 100);
			memcpy(root[i] + 12, lengths[kind], 2);
		}
		g_autoptr(hfc_decoded_index) index = hfc_index_decode_root(
			(struct hfc_index_key){.offset = 200}, hfc_bytes_of(root, sizeof(root)), 2);
		cr_assert(index && index->children[1].offset == 100);
	}
}

/* Each locator's index blocks are its own, so many on one image fill the pool. */
static gpointer fill_pool(gpointer image)
{
	Locator *locators[100];
	bool is_right = true;
	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < G_N_ELEMENTS(locators); i++) {
			if (!pass)
				locators[i] = hfc_locator_new(&((Image *)image)->trailer);
			struct hfc_span span;
			is_right &= !locate(locators[i], image, 1, &span) &&
				    span_is_right(image, span, 0);
			is_right &= hfc_index_pool_bytes() <= HFC_INDEX_POOL_BYTES;
			if (pass)
				hfc_locator_free(locators[i]);
		}
	return GINT_TO_POINTER(is_right);
}

Test(locator, threads_share_a_pool_that_stays_within_its_size)
{
	g_autoptr(Image) image =
		image_of((struct hfc_recipe){.size = 2 << 20, .index_block_size = 1 << 20});
	GThread *threads[3];
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		threads[i] = g_thread_new(NULL, fill_pool, image);
	for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
		cr_assert(g_thread_join(threads[i]));
	cr_assert_gt(image->reads, 300, "some blocks were dropped, and read again");
}
