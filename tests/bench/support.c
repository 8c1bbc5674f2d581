#include "tests/bench/support.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <linux/mman.h> /* MADV_COLLAPSE */

enum {
	HUGE_PAGE = 2 << 20
};

void die(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	(errno ? verr : verrx)(1, format, arguments);
	__builtin_unreachable();
}

void end_with_parent(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

const uint8_t *map_on_huge_pages(int fd, size_t *length)
{
	size_t size = lseek(fd, 0, SEEK_END);
	uint8_t *room = mmap(NULL, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *start = room + (-(uintptr_t)room & (HUGE_PAGE - 1));
	if (room == MAP_FAILED ||
	    mmap(start, size, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) != start)
		die("cannot map the file");

	/* A kernel that refuses leaves the cache on small pages too. */
	madvise(start, size - size % HUGE_PAGE, MADV_COLLAPSE);
	madvise(start, size, MADV_POPULATE_READ);
	if (length)
		*length = size;
	return start;
}
