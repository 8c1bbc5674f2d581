/* Identifies the codec that compressed a cached block. */
#pragma once

/* The numbers are stored in persistent caches. */
enum hfc_codec {
	HFC_CODEC_NONE,
	HFC_CODEC_SNAPPY,
	HFC_CODEC_LZ4,
	HFC_CODEC_ZSTD,
	/* For blocks that HBase compressed with Snappy: a zstd frame for each of its streams. */
	HFC_CODEC_SPLIT_ZSTD,
	HFC_CODEC_COUNT,
};
