/* Big-endian numbers, as Hadoop and HBase store them, and a cursor over untrusted bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline uint32_t hfc_load32(const uint8_t *at)
{
	return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static inline uint64_t hfc_load64(const uint8_t *at)
{
	return (uint64_t)hfc_load32(at) << 32 | hfc_load32(at + 4);
}

static inline void hfc_store32(uint8_t *at, uint32_t value)
{
	at[0] = value >> 24;
	at[1] = value >> 16;
	at[2] = value >> 8;
	at[3] = value;
}

static inline void hfc_store64(uint8_t *at, uint64_t value)
{
	hfc_store32(at, value >> 32);
	hfc_store32(at + 4, value);
}

/*
 * The bytes not yet taken. Taking more than there are yields zero or nothing, empties the cursor
 * and marks it broken for good, so a parser may take several things and check once.
 */
struct hfc_bytes {
	const uint8_t *at;
	size_t length;
	bool broken;
};

static inline struct hfc_bytes hfc_bytes_of(const void *at, size_t length)
{
	return (struct hfc_bytes){.at = at, .length = length};
}

static inline void hfc_bytes_break(struct hfc_bytes *bytes)
{
	bytes->length = 0;
	bytes->broken = true;
}

static inline struct hfc_bytes hfc_take(struct hfc_bytes *from, uint64_t length)
{
	if (from->broken || length > from->length) {
		hfc_bytes_break(from);
		return *from;
	}
	struct hfc_bytes taken = hfc_bytes_of(from->at, length);
	if (length) {
		from->at += length;
		from->length -= length;
	}
	return taken;
}

static inline uint8_t hfc_take8(struct hfc_bytes *from)
{
	struct hfc_bytes taken = hfc_take(from, 1);
	return taken.broken ? 0 : taken.at[0];
}

static inline uint32_t hfc_take32(struct hfc_bytes *from)
{
	struct hfc_bytes taken = hfc_take(from, 4);
	return taken.broken ? 0 : hfc_load32(taken.at);
}

static inline uint64_t hfc_take64(struct hfc_bytes *from)
{
	struct hfc_bytes taken = hfc_take(from, 8);
	return taken.broken ? 0 : hfc_load64(taken.at);
}
