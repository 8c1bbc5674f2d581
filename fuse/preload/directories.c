#include "fuse/preload/directories.h"

#include <stdatomic.h>
#include <string.h>

#include "core/base/clock.h"

enum {
	PLACES = 256,
	CONVINCING_RUN = 8,
};

/* Each holds a key, with the length of its run in place of the bits that chose the place. */
static _Atomic uint32_t places[PLACES];

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

uint32_t hfc_directory_of(const char *path)
{
	if (!path || *path != '/')
		return 0;
	const char *end = strrchr(path, '/');
	uint64_t word, hash = mix(1, hfc_now_coarse() / HFC_SECOND);
	for (; path + sizeof(word) <= end; path += sizeof(word)) {
		memcpy(&word, path, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = 0; path < end; path++)
		word = word << 8 | (uint8_t)*path;
	return (uint32_t)mix(hash, word);
}

static uint32_t run_of(uint32_t directory)
{
	uint32_t place = atomic_load_explicit(&places[directory % PLACES], memory_order_relaxed);
	return place / PLACES == directory / PLACES ? place % PLACES : 0;
}

void hfc_directory_learn(uint32_t directory, bool file_was_elsewhere)
{
	uint32_t run = file_was_elsewhere ? run_of(directory) + 1 : 0;
	if (directory && run <= CONVINCING_RUN)
		atomic_store_explicit(&places[directory % PLACES],
				      directory / PLACES * PLACES + run, memory_order_relaxed);
}

bool hfc_directory_is_elsewhere(uint32_t directory)
{
	return directory && run_of(directory) == CONVINCING_RUN;
}
