#include "fuse/kernel/caller_syscall.h"

#include <errno.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/blocking.h"
#include "core/base/clock.h"

static constexpr int64_t FIRST_RETRY_DELAY = 10'000;
static constexpr int64_t MAX_RETRY_DELAY = HFC_SECOND / 2;

struct system_call {
	long number;
	uint64_t arguments[6];
};

/* Returns -EAGAIN while the thread is running. */
static int read_system_call(pid_t thread_id, struct system_call *call)
{
	char path[32], text[256] = {};
	snprintf(path, sizeof(path), "/proc/%d/syscall", thread_id);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == EMFILE ? -ENODATA : -EPERM;
	ssize_t length = read(fd, text, sizeof(text) - 1);
	close(fd);
	if (length < 0)
		return -EPERM;
	if (g_str_has_prefix(text, "running"))
		return -EAGAIN;

	char *rest = text;
	call->number = g_ascii_strtoll(rest, &rest, 10);
	for (size_t i = 0; i < G_N_ELEMENTS(call->arguments); i++)
		call->arguments[i] = g_ascii_strtoull(rest, &rest, 16);
	return 0;
}

/* The request can arrive before its caller has begun to sleep. */
static int wait_for_system_call(fuse_req_t request, struct system_call *call)
{
	hfc_will_block();
	for (int64_t delay = FIRST_RETRY_DELAY; delay <= MAX_RETRY_DELAY; delay *= 2) {
		int err = read_system_call(fuse_req_ctx(request)->pid, call);
		if (err != -EAGAIN)
			return err;
		hfc_sleep(delay);
	}
	return -ENODATA;
}

int hfc_get_caller_write_flags(fuse_req_t request)
{
	struct system_call call;
	int err = wait_for_system_call(request, &call);
	if (err)
		return err;
	switch (call.number) {
	case SYS_pwritev2:
		return (int)(call.arguments[5] & INT_MAX);
	case SYS_write:
	case SYS_writev:
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_sendfile:
	case SYS_splice:
	case SYS_copy_file_range:
		return 0;
	default:
		return -ENODATA;
	}
}

bool hfc_is_caller_lock_ofd(fuse_req_t request)
{
	struct system_call call;
	return !wait_for_system_call(request, &call) && call.number == SYS_fcntl &&
	       (int)call.arguments[1] == F_OFD_SETLKW;
}
