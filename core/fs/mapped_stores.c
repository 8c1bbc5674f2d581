#include "core/fs/mapped_stores.h"

#include <errno.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Returns 0 if nothing has the file open for writing, -EAGAIN if something has, or another error.
 */
static int check_for_writers(int fd)
{
	/* A writer's open would otherwise send SIGIO, which kills. SIGURG is ignored by default. */
	if (fcntl(fd, F_SETSIG, SIGURG) || fcntl(fd, F_SETLEASE, F_RDLCK))
		return -errno;
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return 0;
}

bool hfc_expose_mapped_stores(const struct hfc_origin_handle *origin_handle, bool yields_to_writers)
{
	int fd = origin_handle->file->fd;
	hfc_will_block();
	int err = check_for_writers(fd);
	if (err == -EAGAIN && yields_to_writers)
		return false;
	/* On overlayfs, mappings and pages belong to the underlying file, which only a sync
	 * reaches. */
	struct statfs filesystem;
	bool is_stacked = fstatfs(fd, &filesystem) || filesystem.f_type == OVERLAYFS_SUPER_MAGIC;
	if (!err && !is_stacked)
		return true;

	/* A writeback error is reported once for each open file, and `fd` may be a writer's. */
	g_autoptr(hfc_origin_handle) reopened = nullptr;
	if (hfc_reopen_origin_file(origin_handle, O_RDONLY, &reopened))
		return false;
	fd = reopened->file->fd;
	if (!is_stacked && !sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT))
		return true;
	/* A filesystem that cannot sync is read-only. */
	return !fdatasync(fd) || errno == EINVAL || errno == EROFS;
}
