/* hfcache stop and hfcache umount: end a daemon, and wait for it. Each takes either operand. */
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/policy/paths.h"
#include "fuse/control/client.h"
#include "fuse/control/socket.h"
#include "fuse/kernel/mountpoint.h"
#include "tools/arguments.h"
#include "tools/commands.h"
#include "tools/timeout/stall_guard.h"

static constexpr int EXIT_TIMEOUT_SECONDS = 90;

/* `fd` is a pidfd of the supervisor `pid`, or a connection that it holds open. `pid` may be 0. */
static int wait_for_exit(int fd, pid_t pid, const char *subject)
{
	struct hfc_stall_detector detector = {};
	struct hfc_error error;
	if (hfc_get_command_timeout(&detector.timeout, &error))
		return hfc_complain("%s", error.text);
	int64_t deadline = hfc_now() + EXIT_TIMEOUT_SECONDS * HFC_SECOND;
	while (poll(&(struct pollfd){fd, POLLIN, 0}, 1, hfc_get_sample_interval_ms(&detector)) <=
	       0) {
		if (pid && hfc_detect_stall(&detector, pid))
			return hfc_complain("%s cannot exit: its origin or its cache device has "
					    "not responded in %g s; it exits when that does",
					    subject, (double)detector.timeout / HFC_SECOND);
		if (hfc_now() > deadline)
			return hfc_complain("%s has not ended in %d seconds; see its log", subject,
					    EXIT_TIMEOUT_SECONDS);
	}
	return 0;
}

/* Works whether or not the daemon responds. */
static int unmount(const char *mountpoint, struct hfc_mount_info mount_info, bool is_forced)
{
	pid_t pid = 0;
	int supervisor_fd = hfc_open_supervisor_pidfd(mount_info.device, mount_info.owner, &pid);
	enum hfc_unmount_mode mode = is_forced ? HFC_UNMOUNT_FORCE : HFC_UNMOUNT_IF_IDLE;
	if (!is_forced && supervisor_fd < 0 && hfc_is_mount_disconnected(mountpoint))
		mode = HFC_UNMOUNT_LAZY;
	struct hfc_error error;
	if (hfc_unmount_path(mountpoint, mode, &error))
		return hfc_complain("%s", error.text);
	if (supervisor_fd < 0)
		return 0;

	/* An open file, or a copy of the mount in a container, would keep the daemon running. */
	pidfd_send_signal(supervisor_fd, SIGTERM, nullptr, 0);
	g_autofree char *subject = g_strdup_printf("%s is unmounted, but its daemon", mountpoint);
	return wait_for_exit(supervisor_fd, pid, subject);
}

static int unmount_by_response(const char *socket_path, const char *quoted_mountpoint, dev_t device,
			       bool is_forced)
{
	g_autofree char *mountpoint = hfc_path_unquote(quoted_mountpoint);
	struct hfc_mount_info mount_info;
	if (hfc_find_mount(mountpoint, &mount_info) && mount_info.device == device)
		return unmount(mountpoint, mount_info, is_forced);
	return hfc_complain(
		"%s belongs to the mount at %s, which is not mounted here; run 'hfcache "
		"umount' in its mount namespace, or send its supervisor SIGTERM",
		socket_path, mountpoint);
}

static int wait_for_supervisor(const char *socket_path, int connection_fd)
{
	/* The connection closes just before the exit. Another PID namespace gives no better event.
	 */
	pid_t pid = hfc_get_peer_credentials(connection_fd).pid;
	int supervisor_fd = pid ? pidfd_open(pid, 0) : -1;
	g_autofree char *subject = g_strdup_printf("the daemon of %s", socket_path);
	int status = wait_for_exit(connection_fd, pid, subject);
	return status || supervisor_fd < 0 ? status : wait_for_exit(supervisor_fd, pid, subject);
}

static int stop_by_socket(const char *socket_path, bool is_forced)
{
	struct hfc_error error;
	int connection_fd;
	json_auto_t *response = hfc_send_stop_request(socket_path, &connection_fd, &error);
	if (!response)
		return hfc_complain("%s", error.text);
	const char *mountpoint = json_string_value(json_object_get(response, "mountpoint"));
	if (mountpoint)
		return unmount_by_response(socket_path, mountpoint,
					   json_integer_value(json_object_get(response, "device")),
					   is_forced);
	return connection_fd < 0 ? 0 : wait_for_supervisor(socket_path, connection_fd);
}

/* `refusal` follows the operand in the message if that is neither a mount point nor a socket. */
static int stop_daemon(int argc, char **argv, const char *refusal)
{
	gboolean is_forced = false;
	g_auto(GStrv) operands = nullptr;
	const GOptionEntry entries[] = {HFC_SWITCH_OPTION("force", &is_forced),
					HFC_OPERANDS(&operands), G_OPTION_ENTRY_NULL};
	int status = hfc_parse_options(argc, argv, entries);
	if (status)
		return status;
	if (!operands || operands[1])
		return hfc_usage();

	const char *operand = operands[0];
	g_autofree char *path = hfc_resolve_path(operand);
	struct hfc_mount_info mount_info;
	if (hfc_find_mount(path, &mount_info))
		return unmount(path, mount_info, is_forced);
	if (hfc_is_socket_file(operand))
		return stop_by_socket(operand, is_forced);
	return hfc_complain("%s %s", operand, refusal);
}

int hfc_command_stop(int argc, char **argv)
{
	return stop_daemon(argc, argv, "is not the socket of a running daemon");
}

int hfc_command_umount(int argc, char **argv)
{
	return stop_daemon(
		argc, argv,
		"is not the mount point of an hfcache; 'findmnt -t fuse.hfcache' lists them");
}
