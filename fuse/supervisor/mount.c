#include "fuse/supervisor/mount.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/base/descriptor_store.h"
#include "core/base/log.h"
#include "core/origin/origin.h"
#include "core/policy/paths.h"
#include "fuse/control/socket.h"
#include "fuse/worker/path_validation.h"

/* The supervisor is looked for first, since statfs() on a live mount waits for its origin. */
static bool is_mount_live(const char *path, struct hfc_mount_info info)
{
	int supervisor_fd = hfc_open_supervisor_pidfd(info.device, info.owner, &(pid_t){});
	if (supervisor_fd < 0)
		return !hfc_is_mount_disconnected(path);
	close(supervisor_fd);
	return true;
}

/* Fails for a live hfcache mount or a non-directory. A dead mount passes, and may be removed. */
static int check_mountpoint(struct hfc_supervised_mount *mount, bool removes_dead_mounts,
			    struct hfc_error *error)
{
	const char *path = mount->mountpoint;
	for (struct hfc_mount_info info; hfc_find_mount(path, &info);) {
		if (is_mount_live(path, info))
			return hfc_fail(error, -EBUSY,
					"%s is an hfcache mount already; use 'hfcache reload' to "
					"change it, or 'hfcache umount' first",
					path);
		if (!removes_dead_mounts)
			return 0;
		int err = hfc_unmount_path(path, HFC_UNMOUNT_LAZY, error);
		if (err)
			return err;
		mount->has_removed_dead_mount = true;
	}
	return hfc_validate_mountpoint(path, error);
}

static int open_origin(struct hfc_supervised_mount *mount, const char *origin,
		       struct hfc_retained_descriptors *descriptors, struct hfc_error *error)
{
	if (hfc_origin_is_url(origin))
		return 0;
	/* A dead mount that covers the origin must be removed before the origin can be opened. */
	if (hfc_path_below(mount->origin, mount->mountpoint) &&
	    check_mountpoint(mount, true, error))
		return -EBUSY;
	int fd = open(mount->origin, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return hfc_fail(error, -errno,
				"origin %s: %s; give a directory that you can read, or an HDFS URL",
				origin, strerror(errno));
	hfc_retain_descriptor(descriptors, HFC_KEPT_ORIGIN, fd);
	return 0;
}

int hfc_prepare_mount(struct hfc_supervised_mount *mount, const struct hfc_config *config,
		      const char *program_path, struct hfc_retained_descriptors *descriptors,
		      struct hfc_error *error)
{
	const char *mountpoint = mount->mountpoint = hfc_resolve_path(config->mountpoint);
	mount->origin = hfc_origin_is_url(config->origin) ? g_strdup(config->origin)
							  : hfc_resolve_path(config->origin);
	if (check_mountpoint(mount, false, error) ||
	    hfc_validate_daemon_path(mountpoint, "the program", program_path, error) ||
	    open_origin(mount, config->origin, descriptors, error) ||
	    hfc_validate_origin(mountpoint, mount->origin, config, &mount->trusted_only, error))
		return -EINVAL;
	return 0;
}

int hfc_attach_mount(struct hfc_supervised_mount *mount, const struct hfc_config *config,
		     bool single_user, struct hfc_error *error)
{
	/* A dead mount is removed last, so that a failure does not expose the directory beneath it.
	 */
	int err = check_mountpoint(mount, true, error);
	if (err)
		return err;
	struct hfc_mount_options options = {
		.source = mount->origin,
		.mountpoint = mount->mountpoint,
		.default_permissions = !single_user,
		.allow_other = config->allow_other,
		.no_exec = config->no_exec,
	};
	return hfc_mount_connection(&mount->connection, &options, error);
}

void hfc_restore_dead_mount(const struct hfc_supervised_mount *mount,
			    const struct hfc_config *config)
{
	struct hfc_mount_options options = {.source = mount->origin,
					    .mountpoint = mount->mountpoint,
					    .allow_other = config->allow_other};
	struct hfc_error error;
	if (!mount->has_removed_dead_mount ||
	    hfc_find_mount(mount->mountpoint, &(struct hfc_mount_info){}))
		return;
	static struct hfc_fuse_connection connection;
	if (hfc_mount_connection(&connection, &options, &error))
		hfc_log(HFC_LOG_WARNING, "the dead mount was removed: %s", error.text);
	else
		close(connection.fd);
}
