/* A directory as the origin: its operations that only read, and its construction. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/base/clock.h"
#include "core/origin/directory/mutation.h"
#include "core/origin/directory/reconnection.h"

bool hfc_origin_is_url(const char *origin)
{
	const char *scheme = g_uri_peek_scheme(origin);
	return scheme && g_str_has_prefix(origin + strlen(scheme), "://");
}

static struct timespec to_timespec(struct statx_timestamp time)
{
	return (struct timespec){time.tv_sec, time.tv_nsec};
}

/*
 * A directory that is deleted and recreated within one clock tick can have the same inode number
 * and creation time, and NFS reports no creation time. The inode generation, which is part of the
 * file handle, still differs. Returns 0 if the filesystem has no file handles.
 */
static uint64_t hash_file_handle(int fd, const char *name)
{
	union {
		struct file_handle handle;
		char buffer[sizeof(struct file_handle) + MAX_HANDLE_SZ];
	} storage = {.handle.handle_bytes = MAX_HANDLE_SZ};
	if (name_to_handle_at(fd, name, &storage.handle, &(int){}, AT_EMPTY_PATH))
		return 0;
	return XXH3_64bits(storage.handle.f_handle, storage.handle.handle_bytes);
}

/* An empty `name` means `fd` itself. */
static int stat_at(const struct hfc_origin *origin, int fd, const char *name,
		   struct hfc_attributes *attributes)
{
	/* Asking a remote filesystem for the creation time can cost a round trip of its own. */
	unsigned mask = STATX_BASIC_STATS | (origin->remote ? 0 : STATX_BTIME);
	struct statx status;
	if (statx(fd, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, mask, &status))
		return -errno;

	attributes->stat = (struct stat){
		.st_dev = makedev(status.stx_dev_major, status.stx_dev_minor),
		.st_ino = status.stx_ino,
		.st_mode = status.stx_mode,
		.st_nlink = status.stx_nlink,
		.st_uid = status.stx_uid,
		.st_gid = status.stx_gid,
		.st_rdev = makedev(status.stx_rdev_major, status.stx_rdev_minor),
		.st_size = status.stx_size,
		.st_blksize = status.stx_blksize,
		.st_blocks = status.stx_blocks,
		.st_atim = to_timespec(status.stx_atime),
		.st_mtim = to_timespec(status.stx_mtime),
		.st_ctim = to_timespec(status.stx_ctime),
	};
	attributes->birth = mask & status.stx_mask & STATX_BTIME
				    ? hfc_nanoseconds(to_timespec(status.stx_btime))
				    : 0;
	if (S_ISDIR(status.stx_mode) && origin->stable_ids)
		attributes->birth ^= hash_file_handle(fd, name);
	return 0;
}

/* Tracks `call`, which resolves a path, and repeats it if the root has been reopened. */
#define CALL_WITH_RECONNECTION(origin, call)                                                       \
	({                                                                                         \
		HFC_TRACK_CALL(&hfc_to_directory_origin(origin)->calls);                           \
		auto first_result = (call);                                                        \
		hfc_reconnect_root(hfc_to_directory_origin(origin), first_result) ? (call)         \
										  : first_result;  \
	})

static int open_path(struct hfc_origin *origin, const char *path, int flags)
{
	return CALL_WITH_RECONNECTION(
		origin, hfc_open_beneath_root(hfc_to_directory_origin(origin), path, flags, 0));
}

static int stat_beneath_root(struct hfc_origin *origin, const char *path,
			     struct hfc_attributes *attributes)
{
	HFC_RESOLVE_PARENT(entry, hfc_to_directory_origin(origin), path);
	if (entry.parent_fd < 0)
		return entry.parent_fd;
	return stat_at(origin, entry.parent_fd, entry.name, attributes);
}

static int stat_path(struct hfc_origin *origin, const char *path, struct hfc_attributes *attributes)
{
	return CALL_WITH_RECONNECTION(origin, stat_beneath_root(origin, path, attributes));
}

static int visit_entries(struct hfc_origin *origin, DIR *stream, hfc_entry_visitor *visit,
			 void *context)
{
	for (;;) {
		errno = 0;
		const struct dirent *entry = readdir(stream);
		if (!entry)
			return -errno;
		const char *name = entry->d_name;
		if (!strcmp(name, ".") || !strcmp(name, ".."))
			continue;

		struct hfc_attributes attributes = {.stat.st_mode = DTTOIF(entry->d_type)};
		if (entry->d_type == DT_UNKNOWN &&
		    stat_at(origin, dirfd(stream), name, &attributes) == -ENOENT)
			continue;
		if (visit(context, name, attributes.stat.st_mode & S_IFMT, entry->d_ino, nullptr))
			return 0;
	}
}

static int list_directory(struct hfc_origin *origin, const char *path, hfc_entry_visitor *visit,
			  void *context)
{
	int fd = open_path(origin, path, O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd;
	DIR *stream = fdopendir(fd);
	if (!stream) {
		int err = -errno;
		close(fd);
		return err;
	}
	HFC_TRACK_CALL(&hfc_to_directory_origin(origin)->calls);
	int err = visit_entries(origin, stream, visit, context);
	closedir(stream);
	return err;
}

static int stat_filesystem(struct hfc_origin *origin, struct statvfs *status)
{
	int root_fd = hfc_to_directory_origin(origin)->root_fd;
	return CALL_WITH_RECONNECTION(origin, fstatvfs(root_fd, status) ? -errno : 0);
}

static ssize_t read_symlink(struct hfc_origin *origin, const char *path, char *target,
			    size_t capacity)
{
	HFC_RESOLVE_PARENT(entry, hfc_to_directory_origin(origin), path);
	if (entry.parent_fd < 0)
		return entry.parent_fd;
	ssize_t length = readlinkat(entry.parent_fd, entry.name, target, capacity);
	return length < 0 ? -errno : length;
}

/* Closes `fd`, and returns `result` of the preceding system call, or its negative errno. */
static ssize_t close_and_return(int fd, ssize_t result)
{
	if (result < 0)
		result = -errno;
	close(fd);
	return result;
}

static ssize_t get_xattr(struct hfc_origin *origin, const char *path, const char *name, void *value,
			 size_t capacity)
{
	int fd = open_path(origin, path, O_PATH | O_NOFOLLOW);
	return fd < 0 ? fd
		      : close_and_return(
				fd, getxattr(hfc_get_proc_fd_path(fd).text, name, value, capacity));
}

static ssize_t list_xattrs(struct hfc_origin *origin, const char *path, char *names,
			   size_t capacity)
{
	int fd = open_path(origin, path, O_PATH | O_NOFOLLOW);
	if (fd < 0)
		return fd;
	ssize_t length =
		close_and_return(fd, listxattr(hfc_get_proc_fd_path(fd).text, names, capacity));
	return length == -EOPNOTSUPP ? 0 : length;
}

static int sync_directory(struct hfc_origin *origin, const char *path)
{
	int fd = open_path(origin, path, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? fd : close_and_return(fd, fsync(fd));
}

static int adopt_file(struct hfc_origin *origin, int fd, const char *path,
		      const struct hfc_attributes *attributes, struct hfc_origin_file **file)
{
	if (fd < 0)
		return -EBADF;
	struct hfc_directory_file *adopted = g_new(struct hfc_directory_file, 1);
	*adopted = (struct hfc_directory_file){
		.file.fd = fd,
		.append_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
		.has_append_flag = fcntl(fd, F_GETFL) & O_APPEND,
	};
	*file = &adopted->file;
	return 0;
}

static void use_buffered_io(int fd)
{
	fcntl(fd, F_SETFL, 0);
	posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
}

/*
 * Keeps the kernel from rounding reads to pages, reading ahead, and caching a second copy. O_DIRECT
 * is set after the open, since many FUSE servers refuse it there.
 */
static void use_direct_io(int fd)
{
	if (fcntl(fd, F_SETFL, O_DIRECT))
		use_buffered_io(fd);
}

static int open_file(struct hfc_origin *origin, const struct hfc_caller *caller, const char *path,
		     int flags, mode_t mode, struct hfc_origin_file **file,
		     struct hfc_attributes *attributes)
{
	bool is_writable = (flags & O_ACCMODE) != O_RDONLY;
	flags &= O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | (is_writable ? O_APPEND | O_SYNC : 0);
	int fd = CALL_WITH_RECONNECTION(origin, hfc_open_as_caller(hfc_to_directory_origin(origin),
								   caller, path, flags, mode));
	if (fd < 0)
		return fd;

	int err = stat_at(origin, fd, "", attributes);
	if (!err && !S_ISREG(attributes->stat.st_mode))
		err = S_ISDIR(attributes->stat.st_mode) ? -EISDIR : -ESTALE;
	if (err) {
		close(fd);
		return err;
	}
	if (origin->remote && !is_writable)
		use_direct_io(fd);
	return adopt_file(origin, fd, path, attributes, file);
}

static int close_file(struct hfc_origin *origin, struct hfc_origin_file *file)
{
	HFC_TRACK_CALL(&hfc_to_directory_origin(origin)->calls);
	int err = close(file->fd) && errno != EINTR ? -errno : 0;
	g_free(file);
	return err;
}

static int stat_file(struct hfc_origin *origin, struct hfc_origin_file *file,
		     struct hfc_attributes *attributes)
{
	HFC_TRACK_CALL(&hfc_to_directory_origin(origin)->calls);
	return stat_at(origin, file->fd, "", attributes);
}

static ssize_t read_fully(int fd, char *bytes, size_t length, uint64_t offset)
{
	size_t total = 0;
	while (total < length) {
		ssize_t count = TEMP_FAILURE_RETRY(
			pread(fd, bytes + total, length - total, offset + total));
		if (count < 0)
			return -errno;
		if (count == 0)
			break;
		total += count;
	}
	return total;
}

static ssize_t read_file(struct hfc_origin *origin, struct hfc_origin_file *file, void *bytes,
			 size_t length, uint64_t offset)
{
	HFC_TRACK_CALL(&hfc_to_directory_origin(origin)->calls);
	ssize_t count = read_fully(file->fd, bytes, length, offset);
	if (count != -EINVAL || !origin->remote ||
	    (fcntl(file->fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
		return count;

	/* The filesystem accepted O_DIRECT, but requires aligned reads. */
	use_buffered_io(file->fd);
	return read_fully(file->fd, bytes, length, offset);
}

static bool wait_for_calls(struct hfc_origin *origin, int64_t deadline)
{
	return hfc_wait_for_tracked_calls(&hfc_to_directory_origin(origin)->calls, deadline);
}

static void destroy_origin(struct hfc_origin *origin)
{
	struct hfc_directory_origin *directory = hfc_to_directory_origin(origin);
	close(directory->root_fd);
	hfc_clear_root_mount(directory);
	g_free((char *)origin->name);
	g_free(directory->daemon_groups);
	g_free(directory);
}

static const struct hfc_origin_ops directory_ops = {
	.destroy = destroy_origin,
	.stat = stat_path,
	.list = list_directory,
	.statfs = stat_filesystem,
	.readlink = read_symlink,
	.getxattr = get_xattr,
	.listxattr = list_xattrs,
	.open = open_file,
	.adopt = adopt_file,
	.close = close_file,
	.fstat = stat_file,
	.read = read_file,
	.wait_for_calls = wait_for_calls,
	.write = hfc_directory_write,
	.append = hfc_directory_append,
	.get_size = hfc_directory_get_size,
	.allocate = hfc_directory_allocate,
	.change = hfc_directory_change,
	.make = hfc_directory_make,
	.remove = hfc_directory_remove,
	.rename = hfc_directory_rename,
	.link = hfc_directory_link,
	.setxattr = hfc_directory_setxattr,
	.sync_directory = sync_directory,
};

static void detect_filesystem_properties(struct hfc_origin *origin,
					 const struct hfc_mount_entry *mount)
{
	const char *type = mount ? mount->type : "";
	g_autofree char *names = g_strconcat(type, " ", mount ? mount->source : "", nullptr);
	bool is_fuse = g_str_has_prefix(type, "fuse") || g_str_has_prefix(type, "virtiofs");
	origin->remote = is_fuse || g_str_has_prefix(type, "nfs");
	origin->stable_ids = !is_fuse;
	origin->unsafe_writes = is_fuse && (strstr(names, "fuse_dfs") || strstr(names, "fuse-dfs"));
}

int hfc_directory_origin_open(int root_fd, const char *name,
			      const struct hfc_descriptor_store *store, struct hfc_origin **origin,
			      struct hfc_error *error)
{
	/* If openat2 is available, it rejects these arguments before it accesses any filesystem. */
	if (syscall(SYS_openat2, root_fd, "", nullptr, 0) < 0 && errno != EINVAL) {
		int err = -errno;
		close(root_fd);
		return hfc_fail(
			error, err,
			"the openat2 system call failed (%s); use Linux 5.8 or later, and allow "
			"the call in any seccomp profile",
			strerror(-err));
	}

	struct hfc_directory_origin *directory = g_new0(struct hfc_directory_origin, 1);
	directory->origin = (struct hfc_origin){.ops = &directory_ops, .name = g_strdup(name)};
	directory->root_fd = root_fd;
	directory->descriptor_store = store;
	hfc_identify_root_mount(directory);
	detect_filesystem_properties(&directory->origin, directory->root_mount);

	directory->can_impersonate = geteuid() == 0;
	directory->daemon_gid = getegid();
	int capacity = getgroups(0, nullptr);
	directory->daemon_groups = g_new(gid_t, capacity + 1);
	directory->daemon_group_count = getgroups(capacity, directory->daemon_groups);
	*origin = &directory->origin;
	return 0;
}
