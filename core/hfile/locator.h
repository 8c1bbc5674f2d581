/*
 * Finds the block around any offset of an HFile, from its index. Index blocks are read only when
 * needed, and their decoded form is kept in one pool of bounded size that all locators share.
 * Any thread may call, and no lock is held while the source is read.
 */
#pragma once

#include "core/hfile/hfile.h"

/*
 * Reads exactly `length` bytes of the file, or returns a negative errno. They are one whole block,
 * but for the root index: no size is recorded for it, so it comes with the meta index that follows.
 */
struct hfc_block_source {
	int (*read)(void *context, uint8_t *bytes, size_t length, uint64_t offset);
	void *context;
};

/* One data block; or a run of one or more other blocks, whose headers chain from `start`. */
struct hfc_span {
	uint64_t start, end;
	bool is_data;
};

struct hfc_locator;

/* Reads nothing, and costs a few dozen bytes. */
struct hfc_locator *hfc_locator_new(const struct hfc_trailer *trailer);
void hfc_locator_free(struct hfc_locator *locator);

/*
 * Finds the span that holds `offset`, which lies before the trailer. With a NULL source it answers
 * only from memory, or returns -EAGAIN. Returns -ENOTSUP, and remembers that, if the index is of
 * no use (encrypted, unknown codec, damaged, past a limit, version 1); else the source's error.
 */
int hfc_locate(struct hfc_locator *locator, uint64_t offset, const struct hfc_block_source *source,
	       struct hfc_span *span);
