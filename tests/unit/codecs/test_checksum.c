#include <criterion/criterion.h>

#include "codecs/checksum.h"

Test(checksum, gives_the_published_check_values)
{
	cr_assert_eq(hfc_crc32("123456789", 9), 0xcbf43926);
	cr_assert_eq(hfc_crc32c("123456789", 9), 0xe3069283);
}

Test(checksum, any_flipped_bit_is_noticed)
{
	enum {
		LENGTH = 100,
		RUN = 32
	};
	uint8_t bytes[LENGTH] = {1, 2, 3}, sums[16];
	cr_assert_eq(hfc_checksums_size(LENGTH, RUN), sizeof(sums));
	for (int type = HFC_CHECKSUM_CRC32; type < HFC_CHECKSUM_COUNT; type++) {
		hfc_checksums_write(type, bytes, LENGTH, RUN, sums);
		cr_assert(hfc_checksums_match(type, bytes, LENGTH, RUN, sums));
		for (int bit = 0; bit < 8 * LENGTH; bit++) {
			bytes[bit / 8] ^= 1 << bit % 8;
			cr_assert_not(hfc_checksums_match(type, bytes, LENGTH, RUN, sums));
			bytes[bit / 8] ^= 1 << bit % 8;
		}
	}
}
