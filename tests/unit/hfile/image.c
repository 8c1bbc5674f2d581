#include "tests/unit/hfile/image.h"

#include <glob.h>

#include "core/hfile/encoding.h"

static Image *image_new(void *bytes, size_t size)
{
	Image *image = g_new0(Image, 1);
	image->bytes = bytes;
	image->size = size;
	cr_assert_eq(hfc_trailer_parse(bytes, size, size, &image->trailer), 0);
	return image;
}

Image *image_of(struct hfc_recipe recipe)
{
	recipe.block_min = MAX(recipe.block_min, HFC_SAMPLE_BLOCK_MIN);
	recipe.block_max = MAX(recipe.block_max, recipe.block_min);
	recipe.index_block_size = MAX(recipe.index_block_size, 16);
	if (!recipe.codec)
		recipe.codec = HFC_HFILE_NONE;

	char *bytes;
	size_t size;
	FILE *out = open_memstream(&bytes, &size);
	cr_assert_eq(hfc_sample_write(&recipe, out), 0);
	fclose(out);
	return image_new(bytes, size);
}

Image *image_load(const char *path)
{
	char *bytes;
	size_t size;
	cr_assert(g_file_get_contents(path, &bytes, &size, NULL), "%s", path);
	return image_new(bytes, size);
}

void image_free(Image *image)
{
	g_free(image->bytes);
	g_free(image);
}

int image_read(void *context, uint8_t *bytes, size_t length, uint64_t offset)
{
	Image *image = context;
	g_assert(offset + length <= image->size);
	memcpy(bytes, image->bytes + offset, length);
	image->reads++;
	return 0;
}

struct hfc_header image_header(const Image *image, uint64_t offset)
{
	struct hfc_header header;
	g_assert(!hfc_header_parse(image->bytes + offset, image->trailer.header_size, &header));
	return header;
}

uint64_t image_find(const Image *image, enum hfc_block_type type)
{
	uint64_t offset = 0;
	while (image_header(image, offset).type != type)
		offset += image_header(image, offset).size;
	return offset;
}

uint8_t *image_unseal(Image *image, uint64_t offset)
{
	image->bytes[offset + HFC_HEADER_CHECKSUM_TYPE] = 0;
	return image->bytes + offset + HFC_HEADER_MAX;
}

char *corpus_path(const char *name)
{
	const char *shared = g_getenv("HFCACHE_SHARED");
	g_autofree char *corpus = g_build_filename(shared ? shared : "../shared", "corpus", NULL);
	if (!g_file_test(corpus, G_FILE_TEST_IS_DIR))
		cr_skip_test("%s is missing; set HFCACHE_SHARED", corpus);
	return g_build_filename(corpus, name, NULL);
}

GStrv corpus_hfiles(void)
{
	g_autofree char *pattern = corpus_path("*/*.hfile");
	glob_t found;
	cr_assert_eq(glob(pattern, 0, NULL, &found), 0);
	GStrv paths = g_strdupv(found.gl_pathv);
	globfree(&found);
	return paths;
}
