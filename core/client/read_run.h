/*
 * A run is a thread's consecutive reads of one file. Its state is thread-local, so threads that
 * share a file do not contend. It times the run's misses, for the daemon's choice of codec, and
 * holds the bytes that were read ahead. Those reach the cache only if the run reads them.
 */
#pragma once

#include "core/client/file_open.h"

/* Call at the start of each read. Returns where this thread's previous read of `file` ended. */
uint64_t hfc_advance_read_run(const struct hfc_file *file, struct hfc_range range);

/* For the uncached part of that read. Copies the prefix that was read ahead; returns its length. */
size_t hfc_serve_run_miss(const struct hfc_file *file, struct hfc_range range, void *buffer);

/* Returns how many bytes to fetch beyond `range`, which is 0 unless that is the last miss. */
size_t hfc_plan_read_ahead(const struct hfc_file *file, struct hfc_range range);

/*
 * Call with each fetched range. Keeps the bytes that were read ahead, and removes them from
 * `range`. Returns the microseconds since the last miss if `range` overlaps it, and else 0.
 */
uint32_t hfc_complete_run_fetch(const struct hfc_file *file, const void *bytes,
				struct hfc_range *range);

/* Invalidates all that has been read ahead: other threads and handles may have the same bytes. */
void hfc_invalidate_read_ahead();
