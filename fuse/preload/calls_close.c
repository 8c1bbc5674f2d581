/*
 * The calls that close a descriptor. libc's internal calls are not interposed, so each is listed.
 * Invalidating the entry lets the library serve the next file at that number, however it is opened.
 */
#include <limits.h>
#include <stdarg.h>

#include "fuse/preload/credentials.h"
#include "fuse/preload/descriptor_table.h"
#include "fuse/preload/libc.h"

static int our_close(int fd)
{
	hfc_invalidate_descriptors(fd, fd);
	return LIBC(close)(fd);
}
EXPORT(our_close, close);
EXPORT(our_close, __close);

static int our_fclose(FILE *stream)
{
	int fd = hfc_stream_descriptor(stream);
	hfc_invalidate_descriptors(fd, fd);
	return LIBC(fclose)(stream);
}
EXPORT(our_fclose, fclose);
EXPORT(our_fclose, _IO_fclose);

static int our_close_range(unsigned first, unsigned last, int flags)
{
	hfc_invalidate_descriptors(first, last);
	return LIBC(close_range)(first, last, flags);
}
EXPORT(our_close_range, close_range);

static void our_closefrom(int first)
{
	hfc_invalidate_descriptors(first < 0 ? 0 : first, UINT_MAX);
	LIBC(closefrom)(first);
}
EXPORT(our_closefrom, closefrom);

static long our_syscall(long number, ...)
{
	long words[6];
	va_list arguments;
	va_start(arguments, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(arguments, long);
	va_end(arguments);

	switch (number) {
	case SYS_close:
		hfc_invalidate_descriptors(words[0], words[0]);
		break;
#ifdef SYS_dup2
	case SYS_dup2:
#endif
	case SYS_dup3:
		hfc_invalidate_descriptors(words[1], words[1]);
		break;
	case SYS_close_range:
		hfc_invalidate_descriptors(words[0], words[1]);
		break;
	case SYS_setuid:
	case SYS_setgid:
	case SYS_setreuid:
	case SYS_setregid:
	case SYS_setresuid:
	case SYS_setresgid:
	case SYS_setgroups:
		return hfc_make_credential_syscall(number, words);
	default:
		break;
	}
	return LIBC(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
EXPORT(our_syscall, syscall);
