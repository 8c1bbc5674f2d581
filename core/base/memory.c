#include "core/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int hfc_memory_create(const char *name, size_t size)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;
	if (fchmod(fd, 0600) || ftruncate(fd, (off_t)size) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)) {
		int err = -errno;
		close(fd);
		return err;
	}
	return fd;
}

void *hfc_memory_map(int fd, size_t size)
{
	struct stat status;
	if (fstat(fd, &status) || (size_t)status.st_size != size)
		return NULL;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

void *hfc_memory_take_up(int *fd, const char *name, size_t size)
{
	void *memory = *fd < 0 ? NULL : hfc_memory_map(*fd, size);
	if (memory)
		return memory;

	int fresh = hfc_memory_create(name, size);
	if (fresh < 0)
		return NULL;
	if (*fd >= 0)
		close(*fd);
	*fd = fresh;
	return hfc_memory_map(fresh, size);
}

int hfc_reopen_read_only(int fd)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	int read_only = open(path, O_RDONLY | O_CLOEXEC);
	return read_only < 0 ? -errno : read_only;
}
