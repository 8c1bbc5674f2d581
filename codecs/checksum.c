#include "codecs/checksum.h"

#include <isa-l/crc.h>
#include <sys/param.h>

#include "codecs/bytes.h"

uint32_t hfc_crc32(const void *bytes, size_t length)
{
	return crc32_gzip_refl(0, bytes, length);
}

uint32_t hfc_crc32c(const void *bytes, size_t length)
{
	return ~crc32_iscsi((unsigned char *)bytes, (int)length, UINT32_MAX);
}

static uint32_t sum_of(enum hfc_checksum type, const uint8_t *bytes, size_t length)
{
	return type == HFC_CHECKSUM_CRC32 ? hfc_crc32(bytes, length) : hfc_crc32c(bytes, length);
}

void hfc_checksums_write(enum hfc_checksum type, const uint8_t *bytes, size_t length, size_t run,
			 uint8_t *sums)
{
	for (size_t at = 0; at < length; at += run, sums += sizeof(uint32_t))
		hfc_store32(sums, sum_of(type, bytes + at, MIN(run, length - at)));
}

bool hfc_checksums_match(enum hfc_checksum type, const uint8_t *bytes, size_t length, size_t run,
			 const uint8_t *sums)
{
	for (size_t at = 0; at < length; at += run, sums += sizeof(uint32_t))
		if (hfc_load32(sums) != sum_of(type, bytes + at, MIN(run, length - at)))
			return false;
	return true;
}
