/* What a fuzz target defines, and may use. To add one: fuzz_NAME.c, and its line in meson.build. */
#pragma once

#include <glib.h>
#include <stddef.h>
#include <stdint.h>

/* Tries one input, and returns 0. Besides crashes, use g_assert() for what must always hold. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Calls hfc_fuzz_seed() with each of some valid inputs, for the fuzzer to start from. */
void hfc_fuzz_make_seeds(void);

void hfc_fuzz_seed(const void *bytes, size_t length);
