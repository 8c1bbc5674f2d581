/* Time, in nanoseconds. Neither clock makes a system call. */
#pragma once

#include <stdint.h>
#include <time.h>

#define HFC_MICROSECOND INT64_C(1000)
#define HFC_MILLISECOND INT64_C(1000000)
#define HFC_SECOND INT64_C(1000000000)

static inline int64_t hfc_nanoseconds(struct timespec time)
{
	return time.tv_sec * HFC_SECOND + time.tv_nsec;
}

static inline struct timespec hfc_timespec(int64_t nanoseconds)
{
	return (struct timespec){nanoseconds / HFC_SECOND, nanoseconds % HFC_SECOND};
}

static inline int64_t hfc_clock(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return hfc_nanoseconds(time);
}

static inline int64_t hfc_now(void)
{
	return hfc_clock(CLOCK_MONOTONIC);
}

/* Cheaper than hfc_now(), and behind it by at most a scheduler tick. */
static inline int64_t hfc_now_coarse(void)
{
	return hfc_clock(CLOCK_MONOTONIC_COARSE);
}

static inline void hfc_sleep(int64_t nanoseconds)
{
	struct timespec time = hfc_timespec(nanoseconds);
	nanosleep(&time, NULL);
}
