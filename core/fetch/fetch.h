/* Handles a miss: reads a range from the origin, extended to whole blocks, and admits those. */
#pragma once

#include "core/fetch/fetch_buffer.h"

constexpr uint64_t HFC_NO_BOUNDARY = UINT64_MAX;

struct hfc_fetch {
	struct hfc_fetch_buffer buffer; /* on success its data covers `requested`, or more */
	struct hfc_range requested;
	uint64_t boundary_hint; /* a probable block start, at or just before `requested` */
	bool is_paged;		/* the kernel has rounded the reader's range to pages */
	bool is_sequential;
	bool admits_data;
	bool may_coalesce; /* wait for another fetch of the same blocks */
	enum hfc_admission admission;

	/* Results. */
	GArray *blocks; /* of struct hfc_block: those that were found, admitted or not */
	bool is_cache_full;
	bool has_corrupt_block; /* one failed its checksum, or has no valid header */
};

/*
 * Returns -EAGAIN if the caller should search the cache again, -ENODATA if the file has shrunk, or
 * the origin's error. Clear `fetch` in any case.
 */
[[nodiscard]] int hfc_run_fetch(struct hfc_fetch *fetch);
void hfc_clear_fetch(struct hfc_fetch *fetch);
typedef struct hfc_fetch hfc_fetch;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hfc_fetch, hfc_clear_fetch)

/* As hfc_locate(), for any offset in the file. Reads the index through the cache. */
[[nodiscard]] int hfc_locate_span(const struct hfc_fetch *fetch, uint64_t offset,
				  struct hfc_span *span);
