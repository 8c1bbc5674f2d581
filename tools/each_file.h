/* The files that a PATH argument stands for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns false once it has complained. */
typedef bool hfc_file_visitor(void *context, const char *path, uint64_t size);

/*
 * Visits `path` if it is a regular file, or each one beneath it on the same mount, in order of
 * name. Complains of what it cannot reach, and goes on. Returns whether all went well.
 */
bool hfc_each_file(const char *path, hfc_file_visitor *visit, void *context);

/* Opens a file that was visited. Returns -ENOENT if it has gone, and complains of the rest. */
int hfc_open_visited(const char *path);
