#include "core/origin/directory/mutation.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

struct impersonation {
	const struct hfc_directory_origin *directory; /* null if the credentials are unchanged */
	bool changed_groups;
	int err;
};

/*
 * Raw system calls change only this thread's credentials, while libc's change every thread's.
 * Setting the effective ids also sets the filesystem ids, and drops the capability that overrides
 * quotas.
 */
static struct impersonation begin_impersonation(const struct hfc_directory_origin *directory,
						const struct hfc_caller *caller)
{
	if (!caller || !directory->can_impersonate ||
	    (caller->uid == 0 && caller->gid == directory->daemon_gid))
		return (struct impersonation){};

	struct impersonation impersonation = {.directory = directory};
	impersonation.changed_groups = !syscall(SYS_setgroups, caller->group_count, caller->groups);
	if (!impersonation.changed_groups || syscall(SYS_setresgid, -1, caller->gid, -1) ||
	    syscall(SYS_setresuid, -1, caller->uid, -1))
		impersonation.err = -EPERM;
	return impersonation;
}

static void end_impersonation(const struct impersonation *impersonation)
{
	const struct hfc_directory_origin *directory = impersonation->directory;
	if (!directory || !impersonation->changed_groups)
		return;
	/* A thread with another user's credentials must not serve another request. */
	if (syscall(SYS_setresuid, -1, 0, -1) ||
	    syscall(SYS_setresgid, -1, directory->daemon_gid, -1) ||
	    syscall(SYS_setgroups, directory->daemon_group_count, directory->daemon_groups))
		abort();
}

/* Tracks the call and uses the credentials of `caller` until the function returns, or fails it. */
#define IMPERSONATE(directory, caller)                                                             \
	HFC_TRACK_CALL(&(directory)->calls);                                                       \
	[[gnu::cleanup(end_impersonation)]] struct impersonation impersonation =                   \
		begin_impersonation(directory, caller);                                            \
	if (impersonation.err)                                                                     \
	return impersonation.err

static int to_negative_errno(int result)
{
	return result ? -errno : 0;
}

/* The daemon's umask is 0, so the caller's is applied here, unless a default ACL replaces it. */
static mode_t apply_umask(int parent_fd, const struct hfc_caller *caller, mode_t mode)
{
	if (!caller || !(mode & caller->umask) ||
	    getxattr(hfc_get_proc_fd_path(parent_fd).text, "system.posix_acl_default", nullptr, 0) >
		    0)
		return mode;
	return mode & ~caller->umask;
}

/* Waits for another program's lease on a regular file to be broken, as a blocking open does. */
static int open_leased_file(const struct hfc_directory_origin *directory, const char *path,
			    int flags)
{
	int path_fd = hfc_open_beneath_root(directory, path, O_PATH, 0);
	if (path_fd < 0)
		return path_fd;

	struct stat status;
	int fd = -ESTALE;
	if (!fstat(path_fd, &status) && S_ISREG(status.st_mode)) {
		fd = open(hfc_get_proc_fd_path(path_fd).text, (flags & ~O_CREAT) | O_CLOEXEC);
		fd = fd < 0 ? -errno : fd;
	}
	close(path_fd);
	return fd;
}

int hfc_open_as_caller(struct hfc_directory_origin *directory, const struct hfc_caller *caller,
		       const char *path, int flags, mode_t mode)
{
	IMPERSONATE(directory, caller);
	if (flags & O_CREAT) {
		HFC_RESOLVE_PARENT(entry, directory, path);
		if (entry.parent_fd < 0)
			return entry.parent_fd;
		mode = apply_umask(entry.parent_fd, caller, mode);
	}

	/* `path` may have become a FIFO, on which a blocking open() would hang. */
	int fd = hfc_open_beneath_root(directory, path, flags | O_NONBLOCK | O_NOCTTY, mode);
	if (fd == -EWOULDBLOCK)
		return open_leased_file(directory, path, flags);
	return fd == -ENXIO ? -ESTALE : fd;
}

/*
 * The descriptor's O_APPEND follows each request, since a FUSE origin is told of that flag but not
 * of RWF_APPEND. Call with `append_lock` held exclusively.
 */
static int set_append_flag(struct hfc_directory_file *file, bool enabled)
{
	if (file->has_append_flag == enabled)
		return 0;
	if (fcntl(file->file.fd, F_SETFL, enabled ? O_APPEND : 0))
		return -errno;
	file->has_append_flag = enabled;
	return 0;
}

static ssize_t write_fully(int fd, const char *bytes, size_t length, uint64_t offset)
{
	size_t total = 0;
	while (total < length) {
		ssize_t count = TEMP_FAILURE_RETRY(
			pwrite(fd, bytes + total, length - total, offset + total));
		if (count < 0 && !total)
			return -errno;
		if (count <= 0)
			break;
		total += count;
	}
	return total;
}

ssize_t hfc_directory_write(struct hfc_origin *origin, const struct hfc_caller *caller,
			    struct hfc_origin_file *file, const void *bytes, size_t length,
			    uint64_t offset)
{
	IMPERSONATE(hfc_to_directory_origin(origin), caller);
	struct hfc_directory_file *directory_file = (struct hfc_directory_file *)file;

	/* On Linux, pwrite() ignores its offset while O_APPEND is set. */
	ssize_t result = 0;
	pthread_rwlock_rdlock(&directory_file->append_lock);
	if (directory_file->has_append_flag) {
		pthread_rwlock_unlock(&directory_file->append_lock);
		pthread_rwlock_wrlock(&directory_file->append_lock);
		result = set_append_flag(directory_file, false);
	}
	if (!result)
		result = write_fully(file->fd, bytes, length, offset);
	pthread_rwlock_unlock(&directory_file->append_lock);
	return result;
}

/* A short write is not continued, since another writer's bytes could separate the two parts. */
static ssize_t append_once(int fd, const void *bytes, size_t length, uint64_t *offset)
{
	ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes, length));
	if (count < 0)
		return -errno;
	off_t end = lseek(fd, 0, SEEK_CUR);
	if (end >= count)
		*offset = end - count;
	return count;
}

ssize_t hfc_directory_append(struct hfc_origin *origin, const struct hfc_caller *caller,
			     struct hfc_origin_file *file, const void *bytes, size_t length,
			     uint64_t *offset)
{
	IMPERSONATE(hfc_to_directory_origin(origin), caller);
	struct hfc_directory_file *directory_file = (struct hfc_directory_file *)file;

	pthread_rwlock_wrlock(&directory_file->append_lock);
	ssize_t result = set_append_flag(directory_file, true);
	if (!result)
		result = append_once(file->fd, bytes, length, offset);
	pthread_rwlock_unlock(&directory_file->append_lock);
	return result;
}

off_t hfc_directory_get_size(struct hfc_origin *origin, struct hfc_origin_file *file)
{
	HFC_TRACK_CALL(&hfc_to_directory_origin(origin)->calls);
	struct hfc_directory_file *directory_file = (struct hfc_directory_file *)file;

	/* A running append relies on the file position. */
	pthread_rwlock_rdlock(&directory_file->append_lock);
	off_t size = lseek(file->fd, 0, SEEK_END);
	if (size < 0)
		size = -errno;
	pthread_rwlock_unlock(&directory_file->append_lock);
	return size;
}

int hfc_directory_allocate(struct hfc_origin *origin, const struct hfc_caller *caller,
			   struct hfc_origin_file *file, int mode, off_t offset, off_t length)
{
	IMPERSONATE(hfc_to_directory_origin(origin), caller);
	return to_negative_errno(fallocate(file->fd, mode, offset, length));
}

static int truncate_file(int fd, off_t size)
{
	/* A writable descriptor can truncate even if the mode no longer permits writing. */
	if ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
		return ftruncate(fd, size);
	return truncate(hfc_get_proc_fd_path(fd).text, size);
}

/* The order matters: chown() clears the set-id bits, and truncation updates the timestamps. */
static int apply_change(int fd, const struct hfc_change *change)
{
	if (change->what & HFC_CHANGE_OWNER &&
	    fchownat(fd, "", change->uid, change->gid, AT_EMPTY_PATH))
		return -errno;
	if (change->what & HFC_CHANGE_MODE &&
	    chmod(hfc_get_proc_fd_path(fd).text, change->mode & ALLPERMS))
		return -errno;
	if (change->what & HFC_CHANGE_SIZE && truncate_file(fd, change->size))
		return -errno;
	if (change->what & HFC_CHANGE_TIMES && utimensat(fd, "", change->times, AT_EMPTY_PATH))
		return -errno;
	return 0;
}

int hfc_directory_change(struct hfc_origin *origin, const struct hfc_caller *caller,
			 const char *path, struct hfc_origin_file *file,
			 const struct hfc_change *change)
{
	struct hfc_directory_origin *directory = hfc_to_directory_origin(origin);
	IMPERSONATE(directory, caller);
	if (file)
		return apply_change(file->fd, change);

	int fd = hfc_open_beneath_root(directory, path, O_PATH | O_NOFOLLOW, 0);
	if (fd < 0)
		return fd;
	int err = apply_change(fd, change);
	close(fd);
	return err;
}

int hfc_directory_make(struct hfc_origin *origin, const struct hfc_caller *caller, const char *path,
		       mode_t mode, dev_t device, const char *target)
{
	struct hfc_directory_origin *directory = hfc_to_directory_origin(origin);
	IMPERSONATE(directory, caller);
	HFC_RESOLVE_PARENT(entry, directory, path);
	if (entry.parent_fd < 0)
		return entry.parent_fd;
	if (S_ISLNK(mode))
		return to_negative_errno(symlinkat(target, entry.parent_fd, entry.name));

	mode = apply_umask(entry.parent_fd, caller, mode);
	if (S_ISDIR(mode))
		return to_negative_errno(mkdirat(entry.parent_fd, entry.name, mode & ALLPERMS));
	return to_negative_errno(mknodat(entry.parent_fd, entry.name, mode, device));
}

int hfc_directory_remove(struct hfc_origin *origin, const struct hfc_caller *caller,
			 const char *path, bool is_directory)
{
	struct hfc_directory_origin *directory = hfc_to_directory_origin(origin);
	IMPERSONATE(directory, caller);
	HFC_RESOLVE_PARENT(entry, directory, path);
	if (entry.parent_fd < 0)
		return entry.parent_fd;
	return to_negative_errno(
		unlinkat(entry.parent_fd, entry.name, is_directory ? AT_REMOVEDIR : 0));
}

typedef int two_path_function(int from_fd, const char *from, int to_fd, const char *to,
			      unsigned flags);

static int call_with_two_paths(struct hfc_directory_origin *directory,
			       const struct hfc_caller *caller, two_path_function *function,
			       const char *from, const char *to, unsigned flags)
{
	IMPERSONATE(directory, caller);
	HFC_RESOLVE_PARENT(source, directory, from);
	if (source.parent_fd < 0)
		return source.parent_fd;
	HFC_RESOLVE_PARENT(target, directory, to);
	if (target.parent_fd < 0)
		return target.parent_fd;
	return to_negative_errno(
		function(source.parent_fd, source.name, target.parent_fd, target.name, flags));
}

int hfc_directory_rename(struct hfc_origin *origin, const struct hfc_caller *caller,
			 const char *from, const char *to, unsigned flags)
{
	return call_with_two_paths(hfc_to_directory_origin(origin), caller, renameat2, from, to,
				   flags);
}

static int link_at(int from_fd, const char *from, int to_fd, const char *to, unsigned flags)
{
	return linkat(from_fd, from, to_fd, to, (int)flags);
}

int hfc_directory_link(struct hfc_origin *origin, const struct hfc_caller *caller, const char *from,
		       const char *to)
{
	return call_with_two_paths(hfc_to_directory_origin(origin), caller, link_at, from, to, 0);
}

int hfc_directory_setxattr(struct hfc_origin *origin, const struct hfc_caller *caller,
			   const char *path, struct hfc_origin_file *file, const char *name,
			   const void *value, size_t length, int flags)
{
	struct hfc_directory_origin *directory = hfc_to_directory_origin(origin);
	IMPERSONATE(directory, caller);
	int fd = file ? file->fd : hfc_open_beneath_root(directory, path, O_PATH | O_NOFOLLOW, 0);
	if (fd < 0)
		return fd;
	int err = to_negative_errno(
		value ? setxattr(hfc_get_proc_fd_path(fd).text, name, value, length, flags)
		      : removexattr(hfc_get_proc_fd_path(fd).text, name));
	if (!file)
		close(fd);
	return err;
}
