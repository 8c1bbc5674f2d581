/* Locking that ends with its scope, and waiting with a deadline. */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdbool.h>

#include "core/base/clock.h"

static inline pthread_mutex_t *hfc_lock(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void hfc_unlock_at_exit(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds the mutex from here to the end of the enclosing block. */
#define HFC_LOCKED(mutex)                                                                          \
	__attribute__((cleanup(hfc_unlock_at_exit), unused)) pthread_mutex_t *G_PASTE(             \
		held_at_, __LINE__) = hfc_lock(mutex)

/* Returns false once `deadline`, on the clock of hfc_now(), has passed. */
static inline bool hfc_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex,
				  int64_t deadline)
{
	/* A wall-clock wait, as sanitizers know no other; the verdict is the steady clock's. */
	struct timespec time = hfc_timespec(hfc_clock(CLOCK_REALTIME) + deadline - hfc_now());
	pthread_cond_timedwait(condition, mutex, &time);
	return hfc_now() < deadline;
}
