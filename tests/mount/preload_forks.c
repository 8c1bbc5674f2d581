/*
 * preload_forks FORKS FILE ORIGINAL: reads FILE while a signal handler forks. Each child finishes
 * the read that it was born in, and repeats it. Exits with 1 if any gets a wrong byte, or dies.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	LENGTH = 100,
	READS_TO_SETTLE = 500, /* until the library has the device */
};

static volatile sig_atomic_t forks, is_child;

static void set_alarm(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100 + forks % 97}, NULL);
}

static void fork_and_wait(int number)
{
	int kept_errno = errno, status;
	/* libc's fork() is not safe in a handler. */
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	is_child = !child;
	if (child && (waitpid(child, &status, 0) != child || status))
		_exit(1);
	forks++;
	if (child)
		set_alarm();
	errno = kept_errno;
}

static void check_read(int fd, int original, off_t offset)
{
	char got[LENGTH], expected[LENGTH];
	if (pread(fd, got, LENGTH, offset) != LENGTH ||
	    pread(original, expected, LENGTH, offset) != LENGTH ||
	    memcmp(got, expected, LENGTH) != 0)
		errx(1, "wrong bytes at %ld", (long)offset);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: preload_forks FORKS FILE ORIGINAL");
	int fd = open(argv[2], O_RDONLY), original = open(argv[3], O_RDONLY);
	if (fd < 0 || original < 0)
		err(2, "cannot open the files");
	off_t size = lseek(original, 0, SEEK_END);
	unsigned short seed[3] = {1, 2, 3};
	for (int i = 0; i < READS_TO_SETTLE; i++)
		check_read(fd, original, nrand48(seed) % (size - LENGTH));

	sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_and_wait, .sa_flags = SA_RESTART},
		  NULL);
	set_alarm();
	for (long wanted = strtol(argv[1], NULL, 10); forks < wanted;) {
		off_t offset = nrand48(seed) % (size - LENGTH);
		check_read(fd, original, offset);
		if (is_child) {
			check_read(fd, original, offset);
			_exit(0);
		}
	}
	_exit(0);
}
