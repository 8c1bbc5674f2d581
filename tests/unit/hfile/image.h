/* An HFile in memory. */
#pragma once

#include <criterion/criterion.h>
#include <glib.h>

#include "core/hfile/locator.h"
#include "tools/sample/sample.h"

typedef struct {
	uint8_t *bytes;
	size_t size;
	struct hfc_trailer trailer;
	_Atomic unsigned reads; /* through image_read() */
} Image;

/* Block sizes and the index block size have defaults that keep it small and deep. */
Image *image_of(struct hfc_recipe recipe);
Image *image_load(const char *path);
void image_free(Image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, image_free)

/* The function of a struct hfc_block_source whose context is an image. */
int image_read(void *context, uint8_t *bytes, size_t length, uint64_t offset);

struct hfc_header image_header(const Image *image, uint64_t offset);
uint64_t image_find(const Image *image, enum hfc_block_type type);

/* Turns off the block's checksums, so that a test can change it. Returns its payload. */
uint8_t *image_unseal(Image *image, uint64_t offset);

/* These skip the test if there is no corpus. */
char *corpus_path(const char *name);
GStrv corpus_hfiles(void);
