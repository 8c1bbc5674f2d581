/* What the benchmark's two programs share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Prints the message, with errno's if that is set, and exits. */
__attribute__((format(printf, 1, 2), noreturn)) void die(const char *format, ...);

void end_with_parent(void);

/* Maps a file of shared memory as fast as it can be read. `length` may be NULL. */
const uint8_t *map_on_huge_pages(int fd, size_t *length);
