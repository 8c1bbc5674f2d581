/*
 * A struct hfc_file, and its registration with the daemon. A content id stays valid for hits for
 * ever, but the daemon accepts ranges only for a file that the current session has opened.
 */
#pragma once

#include "core/client/client_state.h"

enum hfc_registration_state : uint8_t {
	HFC_REGISTRATION_PENDING, /* the daemon has not replied, or does not have the file yet */
	HFC_REGISTRATION_NEEDS_TAIL,
	HFC_REGISTRATION_COMPLETE,
	HFC_REGISTRATION_REJECTED, /* for the rest of the session */
};

/* Of a written file. See file_write.h. */
struct hfc_write_state {
	int64_t creation_time, total_wait_time;
	bool is_compaction;
	uint8_t *backlog;		/* a circular buffer indexed by file offset, or nullptr */
	struct hfc_range backlog_range; /* even if empty, it ends with the last submitted range */
};

struct hfc_file {
	/* All that a hit needs. It writes none of it. */
	struct hfc_client *client;
	_Atomic uint64_t content; /* or 0 */
	_Atomic uint32_t family_slot;
	uint64_t number; /* unique within the process; the id of a written file */
	struct hfc_file_attributes attributes;
	bool is_written;

	/* The result of the last open, or the state of a written file. */
	alignas(64) _Atomic uint64_t session_number;
	_Atomic enum hfc_registration_state state;
	_Atomic uint32_t stale_count; /* of the ring, before that open */
	_Atomic uint32_t path_hash;
	_Atomic int64_t next_open_time;
	_Atomic bool should_prefetch;

	/* The run of submitted ranges. Concurrent updates may be lost. */
	_Atomic uint64_t submitted_end, sequential_length;

	struct hfc_write_state write;

	/* The thread that sets `is_opening` owns the rest. No other thread waits for it. */
	atomic_flag is_opening;
	bool has_tail_hash, was_registered;
	uint64_t tail_hash;
	uint64_t open_content; /* what HFC_RECORD_CLOSE must name in `session_number`, or 0 */
	int64_t retry_interval;

	char path[];
};

/* Returns a file that is not registered. Fails with -EINVAL, -ENAMETOOLONG or -ENOMEM. */
[[nodiscard]] int hfc_allocate_client_file(struct hfc_client *client, const char *path,
					   struct hfc_file **file);

/*
 * Opens a file that is being read in `session`, if that is due, and returns its state there. It
 * waits until `*deadline`, which it sets if that is 0.
 */
enum hfc_registration_state hfc_update_registration(struct hfc_file *file,
						    struct hfc_client_session *session,
						    int64_t *deadline);

static inline struct hfc_file_attributes
hfc_make_file_attributes(const struct hfc_file_description *description)
{
	return (struct hfc_file_attributes){
		.file_id = description->file_id,
		.version = description->version,
		.size = description->size,
		.mtime = description->mtime,
		.is_encrypted = description->is_encrypted,
	};
}
