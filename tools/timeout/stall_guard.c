#include "tools/timeout/stall_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/lock.h"
#include "core/base/log.h"
#include "fuse/control/client.h"

static constexpr int64_t SAMPLES_PER_TIMEOUT = 8;
static constexpr int64_t MAX_SAMPLE_INTERVAL_MS = 1000;

static struct {
	struct hfc_stall_detector detector;
	int parent_fd;

	pthread_mutex_t lock; /* protects the rest */
	char *step_name;      /* nullptr before the first step */
	int64_t step_started_at, step_margin;
} guard = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Returns "" if the thread has exited. */
static char *read_thread_file(const char *task_directory, const char *thread_id, const char *name)
{
	g_autofree char *path = g_build_filename(task_directory, thread_id, name, nullptr);
	char *text;
	return g_file_get_contents(path, &text, nullptr, nullptr) ? text : g_strdup("");
}

/* FUSE waits interruptibly, so only the kernel function tells that wait from a sleep. */
static bool is_waiting_for_filesystem(const char *status, const char *kernel_function)
{
	return strstr(status, "\nState:\tD") ||
	       g_str_has_prefix(kernel_function, "request_wait_answer") ||
	       (strstr(kernel_function, "fuse_") && !strstr(kernel_function, "fuse_dev"));
}

/* A hash of the waiting threads and their counts of context switches. 0 if no thread waits. */
static uint64_t sample_waiting_threads(pid_t pid)
{
	g_autofree char *task_directory = pid == getpid() ? g_strdup("/proc/self/task")
							  : g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GDir) threads = g_dir_open(task_directory, 0, nullptr);
	uint64_t sample = 0;
	for (const char *id; threads && (id = g_dir_read_name(threads));) {
		g_autofree char *status = read_thread_file(task_directory, id, "status");
		g_autofree char *kernel_function = read_thread_file(task_directory, id, "wchan");
		const char *switch_counts = strstr(status, "\nvoluntary_ctxt_switches:");
		if (switch_counts && is_waiting_for_filesystem(status, kernel_function))
			sample += (uint64_t)g_str_hash(id) << 32 | g_str_hash(switch_counts);
	}
	return sample;
}

static uint64_t sample_process_and_children(pid_t pid)
{
	g_autofree char *task_directory = g_strdup_printf("/proc/%d/task", pid);
	g_autofree char *main_thread_id = g_strdup_printf("%d", pid);
	g_autofree char *children = read_thread_file(task_directory, main_thread_id, "children");
	uint64_t sample = sample_waiting_threads(pid);
	pid_t child_pid;
	for (char *rest = children; (child_pid = (pid_t)strtol(rest, &rest, 10));)
		sample += sample_waiting_threads(child_pid);
	return sample;
}

bool hfc_detect_stall(struct hfc_stall_detector *detector, pid_t pid)
{
	uint64_t sample = sample_process_and_children(pid);
	if (!sample || sample != detector->last_sample)
		detector->unchanged_since = hfc_now();
	detector->last_sample = sample;
	return sample && hfc_now() - detector->unchanged_since >= detector->timeout;
}

int hfc_get_sample_interval_ms(const struct hfc_stall_detector *detector)
{
	int64_t interval_ms = detector->timeout / SAMPLES_PER_TIMEOUT / HFC_MILLISECOND;
	return (int)CLAMP(interval_ms, 1, MAX_SAMPLE_INTERVAL_MS);
}

/* A caller that reads the command's output waits until every copy of the pipe is closed. */
[[noreturn]] static void abandon_child(uint8_t exit_status)
{
	send(guard.parent_fd, &exit_status, sizeof(exit_status), MSG_NOSIGNAL);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
	_exit(exit_status);
}

void hfc_begin_guarded_step(const char *format, ...)
{
	fflush(stdout);
	HFC_LOCKED(&guard.lock);
	g_free(guard.step_name);
	va_list arguments;
	va_start(arguments, format);
	guard.step_name = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	guard.step_started_at = hfc_now();
}

void hfc_extend_step_timeout(int64_t margin)
{
	HFC_LOCKED(&guard.lock);
	guard.step_margin = margin;
}

/* Returns true, having printed a message, if the command has timed out. */
static bool report_timeout()
{
	HFC_LOCKED(&guard.lock);
	int64_t timeout = guard.detector.timeout + guard.step_margin;
	if (guard.step_name && hfc_now() - guard.step_started_at >= timeout)
		return hfc_complain("%s has not finished in %g s; check for a hung disk or file "
				    "system, or raise HFCACHE_TIMEOUT",
				    guard.step_name, (double)timeout / HFC_SECOND);
	if (!guard.step_name && hfc_detect_stall(&guard.detector, getpid()))
		return hfc_complain("a filesystem has not responded in %g s; on an hfcache mount, "
				    "check its origin and its daemon, or raise HFCACHE_TIMEOUT",
				    (double)guard.detector.timeout / HFC_SECOND);
	return false;
}

static void *run_guard_thread(void *)
{
	int interval_ms = hfc_get_sample_interval_ms(&guard.detector);
	while (poll(&(struct pollfd){guard.parent_fd, POLLIN, 0}, 1, interval_ms) <= 0 &&
	       !report_timeout())
		continue;
	abandon_child(EXIT_FAILURE);
}

[[noreturn]] static void run_child(int (*function)(void *argument), void *argument)
{
	pthread_t thread;
	int err = pthread_create(&thread, nullptr, run_guard_thread, nullptr);
	int status =
		err ? hfc_complain("cannot start a thread: %s", strerror(err)) : function(argument);
	/* After a timeout of its own, the function may have left a thread blocked. */
	if (status && sample_waiting_threads(getpid())) {
		fflush(nullptr);
		abandon_child(status);
	}
	exit(status);
}

static int wait_for_child(pid_t pid, int child_fd)
{
	uint8_t exit_status;
	if (TEMP_FAILURE_RETRY(read(child_fd, &exit_status, sizeof(exit_status))) > 0)
		return exit_status;
	int status = 0;
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	if (WIFSIGNALED(status))
		raise(WTERMSIG(status));
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

int hfc_run_with_stall_guard(int (*function)(void *argument), void *argument)
{
	struct hfc_error error;
	if (hfc_get_command_timeout(&guard.detector.timeout, &error))
		return hfc_complain("%s", error.text);

	int socket_fds[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, socket_fds))
		return hfc_complain("cannot create a socket pair: %s", strerror(errno));
	signal(SIGCHLD, SIG_DFL);
	fflush(nullptr);
	pid_t pid = fork();
	if (!pid) {
		/* A closed standard stream must not become the socket. */
		guard.parent_fd = fcntl(socket_fds[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		close(socket_fds[0]);
		close(socket_fds[1]);
		run_child(function, argument);
	}
	int fork_errno = errno;
	close(socket_fds[1]);
	int status = pid < 0 ? hfc_complain("cannot start a process: %s", strerror(fork_errno))
			     : wait_for_child(pid, socket_fds[0]);
	close(socket_fds[0]);
	return status;
}
