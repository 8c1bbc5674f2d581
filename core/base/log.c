#include "core/base/log.h"

#include <glib.h>
#include <stdio.h>
#include <syslog.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/text.h"

static const struct {
	const char *name;
	int syslog_priority;
} levels[] = {
	[HFC_LOG_ERROR] = {"error", LOG_ERR},
	[HFC_LOG_WARNING] = {"warning", LOG_WARNING},
	[HFC_LOG_INFO] = {"info", LOG_INFO},
	[HFC_LOG_DEBUG] = {"debug", LOG_DEBUG},
};

static _Atomic int log_fd = STDERR_FILENO;
static _Atomic enum hfc_log_level log_most = HFC_LOG_INFO;

void hfc_log_to(int fd, enum hfc_log_level most)
{
	if (fd < 0)
		openlog("hfcache", LOG_PID, LOG_DAEMON);
	log_fd = fd;
	log_most = most;
}

void hfc_log(enum hfc_log_level level, const char *format, ...)
{
	if (level > log_most)
		return;

	va_list arguments;
	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_autofree char *line = hfc_printable(message);

	int fd = log_fd;
	if (fd < 0) {
		syslog(levels[level].syslog_priority, "%s", line);
		return;
	}
	char stamp[32];
	time_t now = time(NULL);
	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&now, &(struct tm){0}));
	dprintf(fd, "%s %s: %s\n", stamp, levels[level].name, line);
}

bool hfc_log_is_due(_Atomic int64_t *next)
{
	int64_t now = hfc_now_coarse(), due = *next;
	return now >= due && atomic_compare_exchange_strong(next, &due, now + 10 * HFC_SECOND);
}

int hfc_complain(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *line = hfc_printable(message);
	fprintf(stderr, "hfcache: %s\n", line);
	return EXIT_FAILURE;
}
