#include <criterion/criterion.h>

#include "core/base/protobuf.h"

Test(protobuf, numbers_of_every_width_come_back)
{
	for (int bits = 0; bits < 64; bits++) {
		g_autoptr(GByteArray) out = g_byte_array_new();
		hfc_protobuf_put_number(out, bits + 1, UINT64_MAX >> bits);
		struct hfc_bytes message = hfc_bytes_of(out->data, out->len);
		struct hfc_field field;
		cr_assert(hfc_protobuf_next(&message, &field));
		cr_assert_eq(field.number, bits + 1U);
		cr_assert_eq(field.value, UINT64_MAX >> bits);
		cr_assert(!hfc_protobuf_next(&message, &field) && !message.broken);
	}
}

Test(protobuf, fixed_numbers_are_little_endian)
{
	const uint8_t bytes[] = {0x0d, 1, 2, 0, 0, 0x11, 1, 0, 0, 0, 0, 0, 0, 2};
	struct hfc_bytes message = hfc_bytes_of(bytes, sizeof(bytes));
	struct hfc_field field;
	cr_assert(hfc_protobuf_next(&message, &field) && field.value == 0x0201);
	cr_assert(hfc_protobuf_next(&message, &field) && field.value == 0x0200000000000001);
}

Test(protobuf, a_damaged_message_is_marked_broken)
{
	static const char *const messages[] = {
		"\x08",						    /* no value */
		"\x08\x80",					    /* half of one */
		"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", /* eleven bytes */
		"\x0a\x05four",					    /* too few bytes */
		"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",	    /* a length of -1 */
		"\x0b\x01",					    /* a group */
		"\x02\x01z",					    /* field 0 */
	};
	for (size_t i = 0; i < G_N_ELEMENTS(messages); i++) {
		struct hfc_bytes message = hfc_bytes_of(messages[i], strlen(messages[i]));
		struct hfc_field field;
		cr_assert(!hfc_protobuf_next(&message, &field) && message.broken, "message %zu", i);
	}
}
