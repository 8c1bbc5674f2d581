/*
 * preload_sequence SEED STEPS FILE...: makes random calls on descriptors and prints every result.
 * What it prints must not depend on whether the preload library is loaded.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define ONE_OF(...) (((const long[]){__VA_ARGS__})[below(COUNT(((long[]){__VA_ARGS__})))])

enum {
	FIRST_FD = 3,
	FDS = 8,
	HIGH_FD = 700,
	SPAN = 600000, /* somewhat more than the files' sizes */
	UNTOUCHED_ERRNO = EDOM,
	CHILD_STEPS = 20,
};

/* What programs built with _FORTIFY_SOURCE call. */
ssize_t __read_chk(int fd, void *to, size_t length, size_t room);
ssize_t __pread64_chk(int fd, void *to, size_t length, off_t offset, size_t room);
int __open64_2(const char *path, int flags);

static char buffer[100000];
static char **arguments;
static int file_count;
static unsigned short seed[3];

static void run(long steps);

static long below(long limit)
{
	return nrand48(seed) % limit;
}

static int any_fd(void)
{
	return below(20) ? FIRST_FD + below(FDS) : HIGH_FD;
}

static const char *any_file(void)
{
	return arguments[3 + below(file_count)];
}

static size_t any_length(void)
{
	return below(ONE_OF(2, 40, 5000, 5000, sizeof(buffer)));
}

static off_t any_offset(void)
{
	return below(40) ? below(SPAN) : ONE_OF(-1, -2, INT64_MAX, INT64_MAX - 5000, 1L << 40);
}

static long report(const char *call, long result)
{
	printf("%s = %ld, errno %d\n", call, result, errno);
	errno = UNTOUCHED_ERRNO;
	return result;
}
#define REPORT(call) report(#call, (long)(call))

static void report_bytes(const void *bytes, long length)
{
	printf("bytes %llx\n", (unsigned long long)XXH3_64bits(bytes, length < 0 ? 0 : length));
}

static void open_file(void)
{
	int flags = below(4) ? O_RDONLY : ONE_OF(O_RDWR, O_WRONLY, O_PATH, O_NONBLOCK);
	const char *path = any_file();
	long way = below(5), fd;
	if (way == 0)
		fd = REPORT(open(path, flags));
	else if (way == 1)
		fd = REPORT(openat(AT_FDCWD, path, flags));
	else if (way == 2)
		fd = REPORT(__open64_2(path, flags));
	else
		fd = REPORT(syscall(SYS_openat, AT_FDCWD, path, flags));
	if (fd >= FIRST_FD + FDS)
		close((int)fd);
}

static void duplicate(void)
{
	int fd = any_fd(), target = any_fd();
	long way = below(6), made;
	if (way == 0)
		made = REPORT(dup(fd));
	else if (way == 1)
		made = REPORT(dup2(fd, target));
	else if (way == 2)
		made = REPORT(dup3(fd, target, O_CLOEXEC));
	else if (way == 3)
		made = REPORT(fcntl(fd, F_DUPFD, target));
	else
		made = REPORT(syscall(SYS_dup3, fd, target, 0));
	if (made >= FIRST_FD + FDS && made != HIGH_FD)
		close((int)made);
}

static void close_some(void)
{
	int fd = any_fd();
	long way = below(20);
	if (way == 0)
		closefrom(fd);
	else if (way < 3)
		REPORT(close_range(fd, fd + 1, 0));
	else if (way < 5)
		REPORT(syscall(SYS_close_range, fd, fd + 1, 0));
	else if (way < 10)
		REPORT(syscall(SYS_close, fd));
	else
		REPORT(close(fd));
}

static void seek(void)
{
	int fd = any_fd(), whence = ONE_OF(SEEK_SET, SEEK_SET, SEEK_CUR, SEEK_END);
	off_t offset = whence == SEEK_SET ? below(SPAN) : below(9000) - 8000;
	REPORT(lseek(fd, offset, whence));
}

static void read_once(void)
{
	int fd = any_fd();
	size_t length = any_length();
	off_t offset = any_offset();
	long way = below(4), got;
	if (way == 0)
		got = REPORT(read(fd, buffer, length));
	else if (way == 1)
		got = REPORT(__read_chk(fd, buffer, length, sizeof(buffer)));
	else if (way == 2)
		got = REPORT(pread(fd, buffer, length, offset));
	else
		got = REPORT(__pread64_chk(fd, buffer, length, offset, sizeof(buffer)));
	report_bytes(buffer, got);
}

static void read_vector(void)
{
	struct iovec vector[4];
	size_t used = 0;
	for (size_t i = 0; i < COUNT(vector); i++) {
		vector[i] = (struct iovec){buffer + used, any_length() / COUNT(vector)};
		used += vector[i].iov_len;
	}
	int fd = any_fd(), count = (int)below(COUNT(vector) + 2) - 1;
	off_t offset = below(3) ? any_offset() : -1;
	long way = below(3), got;
	if (way == 0)
		got = REPORT(readv(fd, vector, count));
	else if (way == 1)
		got = REPORT(preadv(fd, vector, count, offset));
	else
		got = REPORT(preadv2(fd, vector, count, offset, 0));
	report_bytes(buffer, got);
}

static void use_stream(void)
{
	FILE *stream = below(4) ? fdopen(any_fd(), "r") : fopen(any_file(), "r");
	if (!REPORT(stream != NULL))
		return;
	report_bytes(buffer, REPORT(read(fileno(stream), buffer, 100)));
	if (below(2))
		stream = freopen(any_file(), "r", stream);
	if (!stream)
		abort();
	report_bytes(buffer, REPORT(fread(buffer, 1, any_length(), stream)));
	report_bytes(buffer, REPORT(pread(fileno(stream), buffer, 100, 5000)));
	REPORT(fclose(stream));
}

static void read_unseen(void)
{
	int fd = any_fd();
	void *mapping = mmap(NULL, 8192, PROT_READ, MAP_SHARED, fd, 4096 * below(20));
	if (REPORT(mapping != MAP_FAILED)) {
		report_bytes(mapping, 8192);
		munmap(mapping, 8192);
	}

	int ends[2];
	if (pipe(ends))
		abort();
	if (fd != ends[0] && fd != ends[1] && REPORT(sendfile(ends[1], fd, NULL, below(9000))) > 0)
		report_bytes(buffer, REPORT(read(ends[0], buffer, sizeof(buffer))));
	close(ends[0]);
	close(ends[1]);
}

static void use_flags(void)
{
	int fd = any_fd();
	int flags = (int)REPORT(fcntl(fd, F_GETFL));
	if (flags >= 0 && !below(3))
		REPORT(fcntl(fd, F_SETFL, flags ^ O_NONBLOCK));
	if (!below(8))
		REPORT(posix_fadvise(fd, 0, 0, ONE_OF(POSIX_FADV_NOREUSE, POSIX_FADV_NORMAL)));
}

static void await(pid_t child)
{
	int status;
	if (child < 0 || waitpid(child, &status, 0) != child || status)
		abort();
}

static void fork_child(void)
{
	char child_seed[16], steps[16];
	snprintf(child_seed, sizeof(child_seed), "%ld", below(1 << 30));
	snprintf(steps, sizeof(steps), "%d", CHILD_STEPS);
	long way = below(3);
	fflush(stdout);
	pid_t child = way == 0 ? _Fork() : fork();
	if (child) {
		await(child);
		return;
	}
	if (way == 1) {
		arguments[1] = child_seed;
		arguments[2] = steps;
		execv(arguments[0], arguments);
		abort();
	}
	run(CHILD_STEPS);
	_exit(0);
}

/* The child does more than POSIX allows it to, as real programs' children do. */
static void vfork_child(void)
{
	static volatile long got;
	int fd = any_fd(), target = any_fd();
	const char *path = any_file();
	// NOLINTBEGIN(clang-analyzer-*)
	pid_t child = vfork();
	if (!child) {
		dup2(fd, target);
		got = read(target, buffer, 100);
		close(fd);
		got = got < 100 ? got : got + read(open(path, O_RDONLY), buffer + 100, 100);
		_exit(0);
	}
	// NOLINTEND(clang-analyzer-*)
	await(child);
	report_bytes(buffer, REPORT(got));
}

static void run(long steps)
{
	static void (*const calls[])(void) = {
		open_file, open_file, open_file, duplicate,  close_some,  seek,	       seek,
		read_once, read_once, read_once, read_once,  read_once,	  read_vector, read_vector,
		read_once, read_once, use_flags, use_stream, read_unseen,
	};
	errno = UNTOUCHED_ERRNO;
	for (long step = 0; step < steps; step++) {
		if (steps > CHILD_STEPS && !below(100))
			(below(2) ? fork_child : vfork_child)();
		calls[below(COUNT(calls))]();
	}
	fflush(stdout);
}

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;
	arguments = argv;
	file_count = argc - 3;
	long number = strtol(argv[1], NULL, 10);
	memcpy(seed, &number, sizeof(seed));
	run(strtol(argv[2], NULL, 10));
	return 0;
}
