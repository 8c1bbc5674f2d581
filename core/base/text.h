/* Text for people. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Returns valid UTF-8 in which control characters and stray bytes are spelt \xNN, so that a file
 * name is safe in a terminal, a log line or JSON. Free it with g_free().
 */
char *hfc_printable(const char *bytes);

struct hfc_size_text {
	char text[16];
};

/* "512 B", "1.5 GiB". Use as hfc_size_text(n).text within one expression. */
struct hfc_size_text hfc_size_text(uint64_t bytes);
