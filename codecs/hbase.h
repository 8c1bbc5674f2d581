/* The payloads of HFile blocks, compressed as HBase and Hadoop do it. Any thread may call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* HBase's ordinals. */
enum hfc_hfile_codec {
	HFC_HFILE_LZO,
	HFC_HFILE_GZ,
	HFC_HFILE_NONE,
	HFC_HFILE_SNAPPY,
	HFC_HFILE_LZ4,
	HFC_HFILE_BZIP2,
	HFC_HFILE_ZSTD,
	HFC_HFILE_LZMA,
	HFC_HFILE_BROTLI,
	HFC_HFILE_CODEC_COUNT, /* and any ordinal that is newer than this program */
};

/* HBase's name: "GZ", "SNAPPY". */
const char *hfc_hfile_codec_name(enum hfc_hfile_codec codec);

bool hfc_hfile_codec_is_supported(enum hfc_hfile_codec codec);

/* Fills exactly `length` bytes, or returns -EBADMSG or -ENOTSUP. Safe on any input. */
int hfc_payload_unpack(enum hfc_hfile_codec codec, const uint8_t *stored, size_t stored_length,
		       uint8_t *plain, size_t length);

/* The room that hfc_payload_pack() needs, with any codec. */
size_t hfc_payload_bound(size_t length);

/* Returns the stored length, or a negative errno. ZSTD is framed, as HBase's own module does. */
ssize_t hfc_payload_pack(enum hfc_hfile_codec codec, const uint8_t *plain, size_t length,
			 uint8_t *stored);
