/* The daemon's log. A message is always one line, whatever names it quotes. Any thread may call. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum hfc_log_level {
	HFC_LOG_ERROR,
	HFC_LOG_WARNING,
	HFC_LOG_INFO,
	HFC_LOG_DEBUG,
};

/* Sends the log to `fd`, or to syslog if it is negative. Until called, to standard error. */
void hfc_log_to(int fd, enum hfc_log_level most);

__attribute__((format(printf, 2, 3))) void hfc_log(enum hfc_log_level level, const char *format,
						   ...);

/* For a command: prints "hfcache: MESSAGE" on standard error, and returns EXIT_FAILURE. */
[[gnu::format(printf, 1, 2)]] int hfc_complain(const char *format, ...);

bool hfc_log_is_due(_Atomic int64_t *next);

/* For what may happen on every read: each place that uses this logs once in ten seconds. */
#define hfc_log_limited(level, ...)                                                                \
	do {                                                                                       \
		static _Atomic int64_t next_line;                                                  \
		if (hfc_log_is_due(&next_line))                                                    \
			hfc_log(level, __VA_ARGS__);                                               \
	} while (0)
