/*
 * The control sockets: the file of --socket, and a mount's, whose abstract name consists of the
 * mount's device number and its id.
 */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "core/protocol/messages.h"

/* Returns a non-blocking listening socket, or a negative errno. */
[[nodiscard]] int hfc_create_control_socket(dev_t device, uint64_t mount_id);

/* Returns the name of `listen_fd` without its leading NUL. Free it with g_free(). */
[[nodiscard]] char *hfc_get_control_socket_name(int listen_fd);

/*
 * Returns a socket with `socket_flags` that is connected to `name`, and sets `listener_pid` to the
 * process that called listen(). Any user can bind an abstract name, so this fails with
 * -ECONNREFUSED unless that process runs as `owner`.
 */
[[nodiscard]] int hfc_connect_control_socket(const char *name, uid_t owner, int socket_flags,
					     pid_t *listener_pid);

/* The same for the socket file at `path`, which may exceed sun_path. Any user may be listening. */
[[nodiscard]] int hfc_connect_socket_file(const char *path, int socket_flags);

/* The pid is 0 for a peer outside this PID namespace. On failure the uid and gid are -1. */
struct ucred hfc_get_peer_credentials(int socket_fd);

/* Whether the peer had `group` as its effective or a supplementary group when it connected. */
bool hfc_has_peer_group(int socket_fd, gid_t group);

/*
 * Returns a pidfd for the supervisor of the mount with `device` and `owner`, and sets `pid`; or
 * returns -1 if none runs in these namespaces. Needs no response from the mount or its worker.
 */
[[nodiscard]] int hfc_open_supervisor_pidfd(dev_t device, uid_t owner, pid_t *pid);

/*
 * Connects to the daemon of the mount that `path` is on, with no request to the mount, which would
 * wait for its origin. Fails if the daemon is gone, or is not visible in these namespaces.
 * A path beneath a mount point may be a symlink to another mount, and is not resolved: it selects
 * the containing mount if `accepts_subpath`, and otherwise fails.
 */
[[nodiscard]] int hfc_connect_mount_socket(const char *path, bool accepts_subpath);
