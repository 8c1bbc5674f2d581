#include "fuse/supervisor/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/descriptor_store.h"
#include "fuse/supervisor/reload.h"
#include "fuse/supervisor/worker_lifecycle.h"
#include "fuse/worker/config_validation.h"

/* The failure of a worker that was healthy for this long does not count towards a crash loop. */
static constexpr int64_t MIN_HEALTHY_UPTIME = 10 * HFC_SECOND;
static constexpr int64_t BACKOFF_INCREMENT = 100 * HFC_MILLISECOND;
static constexpr int FAILURES_BEFORE_COLD_START = 4;
static constexpr int MAX_EARLY_FAILURES = 8;
static constexpr rlim_t MIN_DESCRIPTOR_LIMIT = 1 << 20;

static void raise_descriptor_limit(void)
{
	struct rlimit limit;
	getrlimit(RLIMIT_NOFILE, &limit);
	rlim_t new_limit = MAX(limit.rlim_max, MIN_DESCRIPTOR_LIMIT);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){new_limit, new_limit}))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int create_signal_fd(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	pthread_sigmask(SIG_SETMASK, &signals, nullptr);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

static int configure_process(struct hfc_supervisor *supervisor, struct hfc_error *error)
{
	raise_descriptor_limit();
	supervisor->working_directory = g_get_current_dir();
	supervisor->image.settings = hfc_config_save(supervisor->config);
	supervisor->program_path = g_file_read_link("/proc/self/exe", nullptr);
	supervisor->image.program_fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	if (supervisor->image.program_fd < 0)
		return hfc_fail(error, -errno, "/proc/self/exe: %s; mount /proc", strerror(errno));

	supervisor->start_time = hfc_now();
	supervisor->signal_fd = create_signal_fd();
	/* A placeholder. A duplicate of stderr would block a parent that reads it until EOF. */
	supervisor->log_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (supervisor->signal_fd < 0 || supervisor->log_fd < 0 || chdir("/") ||
	    getrandom(&supervisor->mount_id, sizeof(supervisor->mount_id), 0) < 0)
		return hfc_fail(error, -errno, "cannot start: %s", strerror(errno));
	return 0;
}

static int open_socket_file(struct hfc_supervisor *supervisor, struct hfc_error *error)
{
	if (!supervisor->config->socket)
		return 0;
	int err = hfc_create_socket_file(&supervisor->socket_file, supervisor->config, error);
	if (!err)
		hfc_retain_descriptor(supervisor->descriptors, HFC_KEPT_SOCKET,
				      supervisor->socket_file.listen_fd);
	return err;
}

static int start_service(struct hfc_supervisor *supervisor, void (*on_ready)(const char *summary),
			 struct hfc_error *error)
{
	const struct hfc_config *config = supervisor->config;
	struct hfc_supervised_mount *mount = &supervisor->mount;
	/* The socket precedes the worker, so that a second daemon fails before it opens the cache.
	 */
	if (hfc_validate_config(config, true, error) || configure_process(supervisor, error) ||
	    (supervisor->has_mount && hfc_prepare_mount(mount, config, supervisor->program_path,
							supervisor->descriptors, error)) ||
	    open_socket_file(supervisor, error) ||
	    hfc_start_worker(supervisor, &supervisor->image, HFC_START_FIRST, error))
		return -EINVAL;
	if (supervisor->has_mount)
		hfc_raise_kernel_read_ahead(&mount->connection);

	const char *tiers = supervisor->worker.result_text;
	g_autofree char *summary =
		supervisor->has_mount ? g_strdup_printf("mounted %s on %s: %s", mount->origin,
							mount->mountpoint, tiers)
				      : g_strdup_printf("serving on %s: %s", config->socket, tiers);
	hfc_log(HFC_LOG_INFO, "%s", summary);
	on_ready(summary);
	return 0;
}

/* An external SIGKILL of a serving worker never counts towards a crash loop. */
static bool has_failed_early(const struct hfc_child *worker)
{
	return !worker->has_served ||
	       (worker->exit_reason != HFC_EXIT_KILLED &&
		worker->last_heartbeat_time - worker->start_time < MIN_HEALTHY_UPTIME);
}

static void wait_for_backoff(struct hfc_supervisor *supervisor)
{
	int64_t deadline =
		hfc_now() +
		(supervisor->early_failure_count - FAILURES_BEFORE_COLD_START) * BACKOFF_INCREMENT;
	while (hfc_now() < deadline && !supervisor->is_stopping)
		hfc_poll_supervisor_events(supervisor);
}

static int restart_worker(struct hfc_supervisor *supervisor, struct hfc_error *error)
{
	const struct hfc_child *worker = &supervisor->worker;
	supervisor->early_failure_count =
		has_failed_early(worker) ? supervisor->early_failure_count + 1 : 0;
	if (supervisor->early_failure_count == MAX_EARLY_FAILURES)
		return hfc_fail(
			error, -ECHILD,
			"crash loop: %d workers in a row failed soon after starting, so %s is "
			"%s. The last: %s",
			MAX_EARLY_FAILURES,
			supervisor->mount.mountpoint ?: supervisor->config->socket,
			supervisor->has_mount ? "unmounted" : "removed", worker->exit_message.text);

	hfc_log(HFC_LOG_WARNING, "%s; starting another worker", worker->exit_message.text);
	if (supervisor->early_failure_count == FAILURES_BEFORE_COLD_START) {
		hfc_log(HFC_LOG_WARNING, "emptying the RAM tiers, in case they are the cause");
		hfc_retain_descriptor(supervisor->descriptors, HFC_KEPT_TIERS, -1);
		hfc_retain_descriptor(supervisor->descriptors, HFC_KEPT_ACCESS_STATES, -1);
	}
	wait_for_backoff(supervisor);
	supervisor->restart_count++;
	hfc_start_worker(supervisor, &supervisor->image, HFC_START_RESTART, error);
	return 0;
}

static int run_main_loop(struct hfc_supervisor *supervisor, struct hfc_error *error)
{
	int err = 0;
	while (!err && !supervisor->is_stopping) {
		if (supervisor->worker.state == HFC_CHILD_EXITED) {
			if (supervisor->has_mount &&
			    hfc_is_connection_unmounted(&supervisor->mount.connection))
				break;
			err = restart_worker(supervisor, error);
		} else if (supervisor->is_reload_pending &&
			   supervisor->validator.state == HFC_CHILD_EXITED) {
			hfc_reload_worker(supervisor);
		} else {
			hfc_poll_supervisor_events(supervisor);
		}
	}
	return err;
}

int hfc_run_supervisor(const struct hfc_config *config, const char *const *arguments,
		       void (*on_ready)(const char *summary), struct hfc_error *error)
{
	static struct hfc_supervisor supervisor = {
		.control_fd = -1, .worker.socket_fd = -1, .validator.socket_fd = -1};
	supervisor.config = config;
	supervisor.has_mount = !hfc_is_serve_config(config);
	supervisor.arguments = arguments;
	supervisor.descriptors = hfc_create_retained_descriptors();
	supervisor.reload_client_fds = g_array_new(false, false, sizeof(int));

	int err = start_service(&supervisor, on_ready, error);
	bool has_started = !err;
	if (has_started)
		err = run_main_loop(&supervisor, error);
	if (has_started && err)
		hfc_log(HFC_LOG_ERROR, "%s", error->text);

	hfc_detach_connection(&supervisor.mount.connection);
	hfc_stop_worker(&supervisor, true);
	hfc_drain_notifications(&supervisor.mount.connection);
	if (!has_started)
		hfc_restore_dead_mount(&supervisor.mount, config);
	hfc_remove_socket_file(&supervisor.socket_file);
	if (has_started && supervisor.has_mount)
		hfc_log(HFC_LOG_INFO, "unmounted %s", supervisor.mount.mountpoint);
	else if (has_started)
		hfc_log(HFC_LOG_INFO, "stopped serving on %s", config->socket);
	return err;
}
