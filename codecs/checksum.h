/* The checksums of HBase and HDFS, which number them alike. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum hfc_checksum {
	HFC_CHECKSUM_NONE,
	HFC_CHECKSUM_CRC32,
	HFC_CHECKSUM_CRC32C,
	HFC_CHECKSUM_COUNT,
};

/* `length` is under 2 GiB. */
uint32_t hfc_crc32(const void *bytes, size_t length);
uint32_t hfc_crc32c(const void *bytes, size_t length);

/* Both formats keep a big-endian sum for each `run` bytes, of which the last may be short. */
static inline size_t hfc_checksums_size(size_t length, size_t run)
{
	return (length + run - 1) / run * sizeof(uint32_t);
}

/* `sums` is hfc_checksums_size() bytes, and `run` is not zero. `type` is one of the CRCs. */
void hfc_checksums_write(enum hfc_checksum type, const uint8_t *bytes, size_t length, size_t run,
			 uint8_t *sums);
bool hfc_checksums_match(enum hfc_checksum type, const uint8_t *bytes, size_t length, size_t run,
			 const uint8_t *sums);
