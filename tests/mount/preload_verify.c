/*
 * preload_verify THREADS READS FILE ORIGINAL...: reads FILE at random and checks every byte.
 *
 * FILE may be replaced at any time by a copy of any ORIGINAL; these differ in size, which tells
 * them apart. Each thread opens it anew now and then. The program prints "ready", reads until it
 * has made READS and its input has ended, and then prints how many reads it made and how many of
 * them failed.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MOST = 16,
	LONGEST_READ = 40000,
	BATCH = 4000,	   /* reads through one open */
	WINDOW = 200000,   /* most reads fall in this much of the file, so most of them hit */
	DRIFT = 8,	   /* the window moves a byte in so many reads */
	STRAY_READS = 128, /* one in so many falls anywhere, and makes the cache churn */
};

static struct original {
	const char *bytes;
	off_t size;
} originals[MOST];

static const char *path;
static long wanted;
static atomic_long made, failed;
static atomic_bool input_ended;

static const struct original *original_of(int fd)
{
	struct stat status;
	if (fstat(fd, &status))
		return NULL;
	for (int i = 0; i < MOST; i++)
		if (originals[i].size == status.st_size)
			return &originals[i];
	errx(1, "no original has %ld bytes", (long)status.st_size);
}

static void check_read(int fd, const struct original *original, unsigned short seed[3], long start)
{
	char buffer[LONGEST_READ];
	long offset = nrand48(seed) % STRAY_READS ? start + nrand48(seed) % WINDOW : nrand48(seed);
	offset %= original->size;
	long length = 1 + nrand48(seed) % (nrand48(seed) % 16 ? 4096 : LONGEST_READ);
	long expected = length < original->size - offset ? length : original->size - offset;

	ssize_t got = pread(fd, buffer, length, offset);
	if (got < 0 && !failed++)
		warn("%ld bytes at %ld", length, offset);
	if (got >= 0 && (got != expected || memcmp(buffer, original->bytes + offset, got) != 0))
		errx(1, "wrong bytes: %zd of %ld at %ld", got, expected, offset);
}

static void *read_on(void *number)
{
	unsigned short seed[3] = {1, 2, (unsigned short)(long)number};
	while (!input_ended || made < wanted) {
		long start = atomic_fetch_add(&made, BATCH) / DRIFT;
		int fd = open(path, O_RDONLY);
		const struct original *original = original_of(fd);
		if (!original && !failed++)
			warn("%s", path);
		for (int i = 0; original && i < BATCH; i++)
			check_read(fd, original, seed, start);
		close(fd);
	}
	return NULL;
}

static struct original load(const char *name)
{
	struct stat status;
	int fd = open(name, O_RDONLY);
	if (fd < 0 || fstat(fd, &status))
		err(2, "%s", name);
	const char *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
	return (struct original){bytes, status.st_size};
}

int main(int argc, char **argv)
{
	long thread_count = argc > 4 ? strtol(argv[1], NULL, 10) : 0;
	if (thread_count < 1 || thread_count > MOST || argc - 4 > MOST)
		errx(2, "usage: preload_verify THREADS READS FILE ORIGINAL...");
	wanted = strtol(argv[2], NULL, 10);
	path = argv[3];
	for (int i = 4; i < argc; i++)
		originals[i - 4] = load(argv[i]);

	pthread_t threads[MOST];
	for (long i = 0; i < thread_count; i++)
		if (pthread_create(&threads[i], NULL, read_on, (void *)i))
			errx(2, "cannot start a thread");
	dprintf(1, "ready\n");
	while (getchar() != EOF)
		;
	input_ended = true;
	for (long i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	printf("%ld %ld\n", made, failed);
	return 0;
}
