/*
 * The state of a struct hfc_client, which its monitor thread replaces while other threads use it.
 *
 * A session is reference-counted. The shared memory is not, so that hits on different CPUs write no
 * common cache line: a reader occupies a slot of its own CPU, and the monitor waits for each
 * occupied slot to change before it unmaps the memory.
 */
#pragma once

#include <pthread.h>
#include <sched.h>

#include "core/client/client_session.h"
#include "core/client/hfcache.h"

constexpr unsigned HFC_READER_SLOTS = 1024;
constexpr unsigned HFC_READER_SLOTS_PER_CPU = 4;

/* One daemon's memory and cache files. They outlive a session if only the worker is replaced. */
struct hfc_attachment {
	struct hfc_shared_mapping mapping;
	struct hfc_connection connection; /* only its endpoint and device are used */
};

struct hfc_reader_slot {
	alignas(64) _Atomic uint32_t sequence_number; /* odd while a reader occupies the slot */
	_Atomic uint64_t hit_count;		      /* written only by that reader */
};

struct hfc_client {
	struct hfc_attachment *_Atomic attachment;
	char *daemon_path, *origin;
	int wake_fd; /* an eventfd on which the monitor waits */
	pthread_t monitor_thread;
	_Atomic bool is_closing;

	alignas(64) pthread_mutex_t lock; /* never held during a wait */
	pthread_cond_t status_changed;
	struct hfc_client_session *session; /* under `lock` */
	struct hfc_client_status status;    /* under `lock` */
	bool has_attempted_attach;	    /* under `lock` */
	_Atomic unsigned reference_count;   /* of the program and the monitor */
	/* Reads that the daemon completed, and reads that were not completed. */
	_Atomic uint64_t daemon_hit_count, miss_count;

	struct hfc_reader_slot reader_slots[HFC_READER_SLOTS];
};

/* Returns a client with one reference and no monitor, or nullptr. */
struct hfc_client *hfc_allocate_client(const char *daemon_path, const char *origin);
void hfc_release_client(struct hfc_client *client);

/* Returns a reference to the current session, which may be stalled, or nullptr. */
struct hfc_client_session *hfc_acquire_client_session(struct hfc_client *client);

/* For the monitor. It takes over the caller's reference to `session`, which may be nullptr. */
void hfc_replace_client_session(struct hfc_client *client, struct hfc_client_session *session);

/* For the monitor. Waits for the readers of the previous attachment, and frees it. */
void hfc_replace_attachment(struct hfc_client *client, struct hfc_attachment *attachment);

/* For the monitor. `reason` is why the client is not attached, or nullptr if it is. */
void hfc_set_client_status(struct hfc_client *client, const char *reason);

/* Keeps `client->attachment` valid from its next load on. nullptr if every slot is occupied. */
static inline struct hfc_reader_slot *hfc_occupy_reader_slot(struct hfc_client *client)
{
	unsigned first_index = (unsigned)sched_getcpu() * HFC_READER_SLOTS_PER_CPU;
	for (unsigned i = 0; i < HFC_READER_SLOTS; i++) {
		struct hfc_reader_slot *slot =
			&client->reader_slots[(first_index + i) % HFC_READER_SLOTS];
		uint32_t number =
			atomic_load_explicit(&slot->sequence_number, memory_order_relaxed);
		/* Sequentially consistent, as in hfc_replace_attachment(): one side sees the other.
		 */
		if (number % 2 == 0 &&
		    atomic_compare_exchange_strong(&slot->sequence_number, &number, number + 1))
			return slot;
	}
	return nullptr;
}

static inline void hfc_vacate_reader_slot(struct hfc_reader_slot *slot)
{
	uint32_t number = atomic_load_explicit(&slot->sequence_number, memory_order_relaxed);
	atomic_store_explicit(&slot->sequence_number, number + 1, memory_order_release);
}
