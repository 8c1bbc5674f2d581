/* The cells of a sample. */
#pragma once

#include "tools/sample/sample.h"

enum {
	ROW_LENGTH = 16,
	KEY_LENGTH = 2 + ROW_LENGTH + 3 + 8 + 1, /* the row, f:q, the time and the type */
	CELL_HEAD = 8 + KEY_LENGTH,		 /* all of a cell but its value */
	ROWS_SLACK = 512, /* hfc_rows_fill() may scribble this far past its end */
};

struct hfc_rows {
	enum hfc_sample_values values;
	uint64_t random;
	uint64_t count, value_bytes; /* so far */
};

uint64_t hfc_rows_random(struct hfc_rows *rows);

/* Writes the next cells, exactly `length` bytes of them. Of a hole, it writes only CELL_HEAD. */
void hfc_rows_fill(struct hfc_rows *rows, uint8_t *payload, size_t length);

void hfc_row_name(uint64_t row, uint8_t name[ROW_LENGTH]);
void hfc_row_key(uint64_t row, uint8_t key[KEY_LENGTH]);

enum {
	BLOOM_HASHES = 7,
	BLOOM_BITS_PER_ROW = 10,
	BLOOM_HASH_TYPE_MURMUR = 1
};

/* Adds a row to a chunk of a bloom filter, as HBase would. */
void hfc_row_add_to_bloom(uint64_t row, uint8_t *chunk, size_t length);
