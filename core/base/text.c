#include "core/base/text.h"

#include <glib.h>
#include <stdio.h>

char *hfc_printable(const char *bytes)
{
	GString *text = g_string_new(NULL);
	while (*bytes) {
		gunichar character = g_utf8_get_char_validated(bytes, -1);
		if (g_unichar_validate(character) && g_unichar_isprint(character)) {
			g_string_append_unichar(text, character);
			bytes = g_utf8_next_char(bytes);
		} else {
			g_string_append_printf(text, "\\x%02x", (unsigned char)*bytes++);
		}
	}
	return g_string_free(text, false);
}

struct hfc_size_text hfc_size_text(uint64_t bytes)
{
	static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	size_t unit = 0;
	double amount = (double)bytes;
	for (; amount >= 1024; unit++)
		amount /= 1024;

	struct hfc_size_text size;
	int decimals = amount != (double)(int)amount;
	snprintf(size.text, sizeof(size.text), "%.*f %s", decimals, amount, units[unit]);
	return size;
}
