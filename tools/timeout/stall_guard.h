/*
 * Bounds the time for which a command waits for a hung filesystem. A process with an unanswered
 * FUSE request cannot exit, even on SIGKILL, so the command runs in a child that can be abandoned.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * Runs `function` in a child process, and returns its exit status. If the child waits for a
 * filesystem for $HFCACHE_TIMEOUT with no progress, prints a message and returns EXIT_FAILURE.
 * The child then closes its standard streams, as it does if this process is killed, and exits when
 * the kernel lets it. The process must have one thread.
 */
int hfc_run_with_stall_guard(int (*function)(void *argument), void *argument);

/*
 * In that child: from now on, each step must end within $HFCACHE_TIMEOUT, whatever it waits for.
 * The format names the step in the message, as in "reading FILE".
 */
[[gnu::format(printf, 1, 2)]] void hfc_begin_guarded_step(const char *format, ...);

/* In that child: gives each step `margin` more time. */
void hfc_extend_step_timeout(int64_t margin);

/* Detects that threads wait for a filesystem or a device, and that none of them progresses. */
struct hfc_stall_detector {
	int64_t timeout;
	/* The rest starts as zero. */
	uint64_t last_sample;
	int64_t unchanged_since;
};

/* Samples the process `pid` and its children. Returns true once they have stalled for the timeout.
 */
[[nodiscard]] bool hfc_detect_stall(struct hfc_stall_detector *detector, pid_t pid);

/* The time to wait between calls to hfc_detect_stall(). */
int hfc_get_sample_interval_ms(const struct hfc_stall_detector *detector);
