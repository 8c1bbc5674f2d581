/* Memory that outlives the process that made it, for as long as someone holds its descriptor. */
#pragma once

#include <stddef.h>

/*
 * Returns a zero-filled memfd, or a negative errno. Its size is sealed, so that no mapping of it
 * can fault, and only our user can reopen it. Pages cost nothing until they are touched.
 */
int hfc_memory_create(const char *name, size_t size);

/* Maps all of it for writing. Returns NULL unless it is exactly `size` bytes long. */
void *hfc_memory_map(int fd, size_t size);

/*
 * Maps the memfd `*fd` of an earlier process, or replaces it with a new one if that is -1 or of
 * another size. Returns NULL if there is no memory.
 */
void *hfc_memory_take_up(int *fd, const char *name, size_t size);

/* Returns a new descriptor through which memory, or a file, cannot be changed; or -errno. */
int hfc_reopen_read_only(int fd);
