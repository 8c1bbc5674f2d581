/*
 * Spares a program that opens many files outside any mount the system call that examines each.
 * This is only a guess, as a directory may hold a link into a mount; a wrong one delays hits.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A key for the directory of an absolute path, which changes each second. Otherwise 0. */
uint32_t hfc_directory_of(const char *path);

void hfc_directory_learn(uint32_t directory, bool file_was_elsewhere);

/* Whether the last several files that were read there all lay outside any mount. */
bool hfc_directory_is_elsewhere(uint32_t directory);
