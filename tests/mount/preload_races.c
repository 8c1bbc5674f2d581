/*
 * preload_races ROUNDS FILE OTHER: threads and children that share descriptors on FILE, which is on
 * a mount. OTHER differs from it in its first bytes. Exits with 1 at the first wrong result.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	HEAD = 256,
	STEP = 100,
};

static int sources[2], shared;
static char heads[2][HEAD];
static atomic_bool finished;
static atomic_long consumed;

/* Which of the two files the descriptor reads as. */
static int file_under(int fd)
{
	char head[HEAD];
	if (pread(fd, head, HEAD, 0) == HEAD)
		for (int i = 0; i < 2; i++)
			if (!memcmp(head, heads[i], HEAD))
				return i;
	abort();
}

static void *keep_reading(void *unused)
{
	while (!finished)
		file_under(shared);
	return NULL;
}

static void read_in_handler(int number)
{
	file_under(shared);
}

static bool vfork_child_reads(int which)
{
	// NOLINTBEGIN(clang-analyzer-*)
	pid_t child = vfork();
	if (!child) {
		dup2(sources[which], shared);
		for (int i = 0; i < 100; i++)
			if (file_under(shared) != which)
				_exit(1);
		_exit(0);
	}
	// NOLINTEND(clang-analyzer-*)
	int status;
	return waitpid(child, &status, 0) == child && !status;
}

/* Others examine the descriptor all the while, and must never leave a stale verdict on it. */
static void replace_under_readers(long rounds)
{
	pthread_t reader;
	pthread_create(&reader, NULL, keep_reading, NULL);
	sigaction(SIGPROF,
		  &(struct sigaction){.sa_handler = read_in_handler, .sa_flags = SA_RESTART}, NULL);
	setitimer(ITIMER_PROF, &(struct itimerval){{0, 100}, {0, 100}}, NULL);

	for (long round = 0; round < rounds; round++) {
		int which = (int)(round % 2);
		dup2(sources[which], shared);
		if (round % 101 == 0 && !vfork_child_reads(!which))
			errx(1, "a child of vfork() read its parent's file");
		if (file_under(shared) != which)
			errx(1, "read the file that had been replaced");
	}
	setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
	finished = true;
	pthread_join(reader, NULL);
}

static void *consume(void *unused)
{
	char buffer[STEP];
	for (ssize_t got; (got = read(sources[0], buffer, sizeof(buffer))) > 0;)
		consumed += got;
	return NULL;
}

static void share_an_offset(void)
{
	pthread_t threads[4];
	for (int i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, consume, NULL);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
	off_t offset = lseek(sources[0], 0, SEEK_CUR), size = lseek(sources[0], 0, SEEK_END);
	if (consumed != size || offset != size)
		errx(1, "%ld of %ld bytes were read, up to %ld", consumed, size, offset);
}

static void *read_for_ever(void *unused)
{
	for (;;)
		file_under(sources[0]);
	return NULL;
}

static void cancel_a_reader(void)
{
	pthread_t reader;
	pthread_create(&reader, NULL, read_for_ever, NULL);
	pthread_cancel(reader);
	pthread_join(reader, NULL);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: preload_races ROUNDS FILE OTHER");
	for (int i = 0; i < 2; i++) {
		sources[i] = open(argv[2 + i], O_RDONLY);
		if (sources[i] < 0 || pread(sources[i], heads[i], HEAD, 0) != HEAD)
			err(2, "%s", argv[2 + i]);
	}
	shared = dup(sources[0]);
	replace_under_readers(strtol(argv[1], NULL, 10));
	share_an_offset();
	cancel_a_reader();
	return 0;
}
