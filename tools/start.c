/* hfcache mount and hfcache serve: become the supervisor, by default in the background. */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/origin/origin.h"
#include "fuse/kernel/mountpoint.h"
#include "fuse/supervisor/supervisor.h"
#include "tools/commands.h"
#include "tools/timeout/stall_guard.h"

/* In the background: a pipe on which the command waits until the daemon is ready. */
static int ready_fd = -1;

static void on_ready(const char *summary)
{
	g_autofree char *line = hfc_printable(summary);
	dprintf(STDOUT_FILENO, "%s\n", line);
	if (ready_fd < 0) {
		sd_notifyf(true, "READY=1\nSTATUS=%s", line);
		return;
	}

	setsid();
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null_fd >= 0) {
		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
			dup2(null_fd, fd);
		close(null_fd);
	}
	dprintf(ready_fd, "\n");
	close(ready_fd);
}

/* Descriptors 0 to 2 must be taken, and the caller's others would stay open in the daemon. */
static void reset_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		open("/dev/null", O_RDWR);
	closefrom(STDERR_FILENO + 1);
}

static int supervise(const struct hfc_config *config, char **argv)
{
	struct hfc_error error;
	int err = hfc_run_supervisor(config, (const char *const *)argv, on_ready, &error);
	return err ? hfc_complain("%s", error.text) : 0;
}

static int supervise_in_background(const struct hfc_config *config, char **argv)
{
	int ends[2];
	pid_t supervisor = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	if (supervisor < 0)
		return hfc_complain("cannot start the daemon: %s", strerror(errno));
	if (!supervisor) {
		close(ends[0]);
		ready_fd = ends[1];
		return supervise(config, argv);
	}

	close(ends[1]);
	if (read(ends[0], &(char){0}, 1) == 1)
		return 0;
	int status = 0;
	waitpid(supervisor, &status, 0);
	if (WIFSIGNALED(status))
		return hfc_complain("the daemon died as it started: %s",
				    strsignal(WTERMSIG(status)));
	return HFC_EXIT_FAILURE;
}

static void access_filesystem(const char *description, const char *path)
{
	hfc_begin_guarded_step("a request to %s %s", description, path);
	statfs(path, &(struct statfs){});
}

/* Only waits. The supervisor reports the errors. */
static int access_filesystems(void *argument)
{
	const struct hfc_config *config = argument;
	access_filesystem("--state-dir", config->state_dir);
	if (hfc_is_serve_config(config))
		return 0;
	hfc_begin_guarded_step("resolving the mount point %s", config->mountpoint);
	g_autofree char *mountpoint = hfc_resolve_path(config->mountpoint);
	if (!hfc_find_mount(mountpoint, &(struct hfc_mount_info){}))
		access_filesystem("the mount point", mountpoint);
	if (!hfc_origin_is_url(config->origin))
		access_filesystem("the origin", config->origin);
	return 0;
}

/* Frees `config`. */
static int start_daemon(struct hfc_config *config, char **argv)
{
	reset_descriptors();
	/* A supervisor that waited for a hung filesystem could not be killed. */
	int status = hfc_run_with_stall_guard(access_filesystems, config);
	if (!status)
		status = (config->foreground ? supervise : supervise_in_background)(config, argv);
	hfc_config_free(config);
	return status;
}

int hfc_command_mount(int argc, char **argv)
{
	struct hfc_config config;
	struct hfc_error error;
	int status = hfc_config_parse(argc, argv, &config, &error);
	if (status)
		return status > 0 ? 0 : hfc_complain("%s", error.text);
	return start_daemon(&config, argv);
}

int hfc_command_serve(int argc, char **argv)
{
	struct hfc_config config;
	struct hfc_error error;
	int status = hfc_parse_serve_config(nullptr, argc, argv, &config, &error);
	if (status)
		return status > 0 ? 0 : hfc_complain("%s", error.text);
	return start_daemon(&config, argv);
}
