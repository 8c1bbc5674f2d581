/* Functions return a negative errno. Those whose failure a person must read also say why here. */
#pragma once

struct hfc_error {
	char text[1024]; /* one line: the cause, then the fix */
};

/* Writes the message and returns `code`, so that a failure is one statement. */
__attribute__((format(printf, 3, 4))) int hfc_fail(struct hfc_error *error, int code,
						   const char *format, ...);
