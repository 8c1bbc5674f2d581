/* A tally of sizes, exact, in memory that grows only with the number of different ones. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* All zero is an empty one. */
struct hfc_sizes {
	GHashTable *counts;
	uint64_t count, bytes;
};

struct hfc_size_count {
	uint64_t size, count;
};

void hfc_sizes_add(struct hfc_sizes *sizes, uint64_t size, uint64_t count);
void hfc_sizes_merge(struct hfc_sizes *sizes, const struct hfc_sizes *more);
void hfc_sizes_clear(struct hfc_sizes *sizes);

/* A new array of struct hfc_size_count, the smallest first. */
GArray *hfc_sizes_sorted(const struct hfc_sizes *sizes);

/* The smallest size that `percent` of them do not exceed; 0 if there are none. */
uint64_t hfc_sizes_percentile(const struct hfc_sizes *sizes, unsigned percent);
