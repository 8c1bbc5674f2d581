#include "fuse/control/socket.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/mount_table.h"

/* The index of starttime in /proc/PID/stat, counted from the end of the command name. */
static constexpr unsigned START_TIME_FIELD = 20;

/* The Flags and Type columns of a listening stream socket in /proc/net/unix. */
static constexpr char LISTENER_COLUMNS[] = " 00010000 0001 ";

int hfc_create_control_socket(dev_t device, uint64_t mount_id)
{
	g_autofree char *name =
		g_strdup_printf(HFC_SOCKET_PREFIX_FORMAT "%" PRIx64, (uintmax_t)device, mount_id);
	struct sockaddr_un address;
	socklen_t length = hfc_make_socket_address(name, &address);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0)
		return -errno;
	if (!bind(fd, (struct sockaddr *)&address, length) && !listen(fd, SOMAXCONN))
		return fd;
	int err = -errno;
	close(fd);
	return err;
}

char *hfc_get_control_socket_name(int listen_fd)
{
	struct sockaddr_un address = {};
	getsockname(listen_fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	return g_strndup(address.sun_path + 1, sizeof(address.sun_path) - 1);
}

int hfc_connect_control_socket(const char *name, uid_t owner, int socket_flags, pid_t *listener_pid)
{
	struct sockaddr_un address;
	socklen_t length = hfc_make_socket_address(name, &address);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | socket_flags, 0);
	if (fd < 0)
		return -errno;
	if (connect(fd, (struct sockaddr *)&address, length) ||
	    hfc_get_peer_credentials(fd).uid != owner) {
		close(fd);
		return -ECONNREFUSED;
	}
	*listener_pid = hfc_get_peer_credentials(fd).pid;
	return fd;
}

int hfc_connect_socket_file(const char *path, int socket_flags)
{
	int path_fd = open(path, O_PATH | O_CLOEXEC);
	if (path_fd < 0)
		return -errno;
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	if (g_strlcpy(address.sun_path, path, sizeof(address.sun_path)) >= sizeof(address.sun_path))
		g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", path_fd);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | socket_flags, 0);
	int err = fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) ? -errno : 0;
	close(path_fd);
	if (err && fd >= 0)
		close(fd);
	return err ?: fd;
}

struct ucred hfc_get_peer_credentials(int socket_fd)
{
	struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-1};
	getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	return peer;
}

bool hfc_has_peer_group(int socket_fd, gid_t group)
{
	if (group == (gid_t)-1)
		return false;
	if (hfc_get_peer_credentials(socket_fd).gid == group)
		return true;

	/* The first call fails with ERANGE, and returns the size. */
	socklen_t size = 0;
	getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, &(gid_t){}, &size);
	g_autofree gid_t *groups = g_malloc(size);
	if (!groups || getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == group)
			return true;
	return false;
}

/* Returns 0 if there is none. SO_PEERCRED works even if the connection is never accepted. */
static pid_t find_listener_pid(const char *name, uid_t owner)
{
	pid_t pid = 0;
	int fd = hfc_connect_control_socket(name, owner, SOCK_NONBLOCK, &pid);
	if (fd >= 0)
		close(fd);
	return pid;
}

/* In clock ticks since boot; 0 if it is unknown. */
static uint64_t get_process_start_time(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid), *status = nullptr;
	if (!g_file_get_contents(path, &status, nullptr, nullptr) || !strrchr(status, ')'))
		return 0;
	g_auto(GStrv) fields = g_strsplit(strrchr(status, ')'), " ", 0);
	if (g_strv_length(fields) <= START_TIME_FIELD)
		return 0;
	return g_ascii_strtoull(fields[START_TIME_FIELD], nullptr, 10);
}

/*
 * Returns the name of the control socket of the mount with `device`, or nullptr. The supervisor of
 * an earlier mount with the same device number may still be exiting, so the newest is chosen.
 */
static char *find_control_socket(dev_t device, uid_t owner, pid_t *supervisor_pid)
{
	g_autofree char *socket_table = nullptr;
	g_file_get_contents("/proc/net/unix", &socket_table, nullptr, nullptr);
	g_autofree char *prefix = g_strdup_printf(" @" HFC_SOCKET_PREFIX_FORMAT, (uintmax_t)device);
	const char *newest_name = nullptr;
	for (char *rest = socket_table, *line; (line = strsep(&rest, "\n"));) {
		const char *match = strstr(line, LISTENER_COLUMNS) ? strstr(line, prefix) : nullptr;
		pid_t pid = match ? find_listener_pid(match + strlen(" @"), owner) : 0;
		if (pid && (!newest_name || get_process_start_time(pid) >
						    get_process_start_time(*supervisor_pid))) {
			newest_name = match + strlen(" @");
			*supervisor_pid = pid;
		}
	}
	return g_strdup(newest_name);
}

int hfc_open_supervisor_pidfd(dev_t device, uid_t owner, pid_t *pid)
{
	g_autofree char *name = find_control_socket(device, owner, pid);
	int pidfd = name ? pidfd_open(*pid, 0) : -1;
	/* The worker of a killed supervisor holds the socket open until it has exited too. */
	if (pidfd >= 0 && poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0) > 0) {
		close(pidfd);
		return -1;
	}
	return pidfd;
}

/* Returns the hfcache mount that `path` is on, or nullptr. Sends a mount point no request. */
static const struct hfc_mount_entry *find_hfcache_mount(const GPtrArray *table, const char *path,
							uid_t *owner)
{
	struct statx status;
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &status))
		return nullptr;
	for (guint i = 0; i < table->len; i++) {
		const struct hfc_mount_entry *entry = table->pdata[i];
		if (entry->device == makedev(status.stx_dev_major, status.stx_dev_minor) &&
		    hfc_get_hfcache_owner(entry, owner))
			return entry;
	}
	return nullptr;
}

int hfc_connect_mount_socket(const char *path, bool accepts_subpath)
{
	g_autofree char *absolute_path = hfc_make_absolute_path(path);
	g_autoptr(GPtrArray) table = hfc_read_mount_table();
	const struct hfc_mount_entry *entry = hfc_find_containing_mount(table, absolute_path);
	if (!entry)
		return -ENOENT;

	/* Any later component may be a symlink to a mount. Nothing beneath a mount is looked up. */
	uid_t owner;
	for (const char *end = absolute_path + strlen(entry->mountpoint);;
	     end = strchrnul(end + 1, '/')) {
		g_autofree char *prefix = g_strndup(absolute_path, end - absolute_path);
		entry = find_hfcache_mount(table, prefix, &owner);
		if (entry && *end && !accepts_subpath)
			return -ENOENT;
		if (entry || !*end)
			break;
	}
	pid_t pid = 0;
	g_autofree char *name = entry ? find_control_socket(entry->device, owner, &pid) : nullptr;
	return name ? hfc_connect_control_socket(name, owner, 0, &pid) : -ENOENT;
}
