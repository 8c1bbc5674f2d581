/*
 * Decides how much a positioned read that missed should fetch beyond its range. A short scan reads
 * a few consecutive blocks, and would otherwise wait for the origin once for each. Any thread may
 * call: the fields are moving averages, from which concurrent samples may be lost. Needs only libc.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr size_t HFC_READ_AHEAD_MAX = 256 << 10;

/* Initially zero-filled. A run is a thread's consecutive reads of one file. */
struct hfc_read_ahead_model {
	_Atomic float remaining_length;	   /* of a run, after a miss */
	_Atomic float avoided_fetch_count; /* for each extended fetch */
	/* The extra time of an extended fetch, as a fraction of the time of an exact one. */
	_Atomic float extension_cost;
	_Atomic float last_fetch_time; /* in nanoseconds */
	_Atomic bool was_last_extended;
	_Atomic uint64_t decision_count;
};

/* Returns the number of bytes to fetch after a missed read of `read_length`, which is not 0. */
size_t hfc_select_read_ahead_length(struct hfc_read_ahead_model *model, size_t read_length);

void hfc_record_remaining_length(struct hfc_read_ahead_model *model, uint64_t length);
void hfc_record_fetch_time(struct hfc_read_ahead_model *model, bool is_extended,
			   int64_t nanoseconds);

/* Call once for each extended fetch, with the number of later misses that it served. */
void hfc_record_avoided_fetches(struct hfc_read_ahead_model *model, unsigned count);
