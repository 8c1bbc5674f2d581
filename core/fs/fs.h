/*
 * The filesystem: an origin's files as numbered nodes and open handles, read through the cache.
 * It knows nothing of FUSE. Any thread may call; a call that may wait says so through
 * hfc_will_block() first. -ESTALE means that a node's name has passed to another file.
 */
#pragma once

#include <fcntl.h>
#include <sys/uio.h>

#include "core/admission/settings.h"
#include "core/base/descriptor_store.h"
#include "core/origin/origin.h"
#include "core/stats/snapshot.h"

enum {
	HFC_ROOT_NODE = 1
};

struct hfc_content;
struct hfc_fs;

/* Times are in nanoseconds. */
struct hfc_fs_settings {
	int64_t attr_timeout;
	int64_t sweep_interval; /* between checks of the cached files against the origin */
	int64_t slow_read;	/* a longer read is logged; 0 disables that */
	uint64_t read_ahead_size;
	uint64_t verify_rate;	 /* of the scrubber, in bytes per second; 0 disables it */
	uint64_t max_block_size; /* a larger block does not fit in the cache */
	struct hfc_admission_settings admission;
	bool direct_io, allow_other;
	bool read_only;
	bool read_write; /* allow writes even if the origin may lose them */
};

/* The caller opens these, and keeps them open until the process ends or hfc_fs_stop() succeeds. */
struct hfc_fs_dependencies {
	struct hfc_origin *origin;
	struct hfc_cache *cache;
	struct hfc_policies *policies;
	struct hfc_catalog *catalog;
	struct hfc_curve *curve;
	const struct hfc_descriptor_store *descriptor_store;
	/*
	 * Has the kernel drop a file's pages and attributes, and waits briefly for that. The kernel
	 * waits for the file's reads, so it is never called while one is served.
	 */
	void (*drop_pages)(uint64_t node_id);
};

/* Resumes the nodes and handles of the previous worker, if the descriptor store has them. */
[[nodiscard]] int hfc_fs_start(const struct hfc_fs_settings *settings,
			       const struct hfc_fs_dependencies *dependencies,
			       struct hfc_fs **result, struct hfc_error *error);

/*
 * Ends the background work, once no call is running. Returns false if a thread may still use the
 * dependencies at `deadline`. Open files stay open for a successor. The process must then exit.
 */
[[nodiscard]] bool hfc_fs_stop(struct hfc_fs *fs, int64_t deadline);

bool hfc_fs_is_read_only(const struct hfc_fs *fs);

/* Takes and releases the filesystem's global locks, so it never returns in a deadlock. */
void hfc_fs_check_liveness(struct hfc_fs *fs);

/*
 * Fails if the origin leaves a call unanswered for `timeout`. The kernel would keep the process
 * from exiting then, so no successor could start. One caller at a time.
 */
[[nodiscard]] int hfc_fs_check_origin(struct hfc_fs *fs, int64_t timeout, struct hfc_error *error);

/* The memfd of the file table, which clients map. The filesystem keeps ownership. */
int hfc_fs_get_file_table_fd(const struct hfc_fs *fs);

/* Sets the snapshot's fields that describe the mount. Never waits for the origin. */
void hfc_fs_add_statistics(struct hfc_fs *fs, struct hfc_snapshot *snapshot);

/* Names */

struct hfc_node_entry {
	uint64_t node;
	uint32_t generation;
	struct stat stat;
	int64_t lifetime; /* for how long this may be believed */
};

/* Each entry that a call gives out counts as one lookup of its node, until it is forgotten. */
int hfc_fs_lookup(struct hfc_fs *fs, uint64_t parent_id, const char *name,
		  struct hfc_node_entry *entry);
void hfc_fs_forget(struct hfc_fs *fs, uint64_t node_id, uint64_t lookups);

/* Counts no lookup. */
int hfc_fs_getattr(struct hfc_fs *fs, uint64_t node_id, struct hfc_node_entry *entry);
ssize_t hfc_fs_readlink(struct hfc_fs *fs, uint64_t node_id, char *target, size_t room);
int hfc_fs_statfs(struct hfc_fs *fs, struct statvfs *status);

struct hfc_listed {
	const char *name;
	mode_t type;
	ino_t ino;
	uint64_t position; /* where a listing goes on after this entry, even a later listing */
};

struct hfc_listing;

/* Lists a directory, with "." and "..". */
int hfc_fs_list(struct hfc_fs *fs, uint64_t node_id, struct hfc_listing **listed);
void hfc_listing_free(struct hfc_listing *listing);

/* The first entry after `position`, which starts at 0; NULL at the end. */
const struct hfc_listed *hfc_listing_next(const struct hfc_listing *listing, uint64_t position);

/* As hfc_fs_lookup(), but spares the origin where the listing can tell. -EAGAIN skips the entry. */
int hfc_fs_lookup_listed(struct hfc_fs *fs, const struct hfc_listing *listing,
			 const struct hfc_listed *listed, struct hfc_node_entry *entry);

/* Changes. The caller refuses these if hfc_fs_is_read_only(). */

/* `handle_id` is 0 unless the change is made through one. Counts no lookup. */
int hfc_fs_change(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t node_id,
		  uint64_t handle_id, const struct hfc_change *change,
		  struct hfc_node_entry *entry);
int hfc_fs_make(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t parent_id,
		const char *name, mode_t mode, dev_t device, const char *target,
		struct hfc_node_entry *entry);
int hfc_fs_remove(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t parent_id,
		  const char *name, bool directory);
int hfc_fs_rename(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t parent_id,
		  const char *name, uint64_t new_parent_id, const char *new_name, unsigned flags);
int hfc_fs_link(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t node_id,
		uint64_t new_parent_id, const char *new_name, struct hfc_node_entry *entry);

/* Extended attributes: policy, and the origin's own. As the system calls; NULL removes. */

ssize_t hfc_fs_getxattr(struct hfc_fs *fs, uint64_t node_id, const char *name, char *value,
			size_t room);
ssize_t hfc_fs_listxattr(struct hfc_fs *fs, uint64_t node_id, char *names, size_t room);
int hfc_fs_setxattr(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t node_id,
		    const char *name, const char *value, size_t length, int flags);

/* hfc_policies_explain() for a directory or a file, NULL if it is gone. */
json_t *hfc_fs_explain_policy(struct hfc_fs *fs, uint64_t node_id);

/* Open files */

struct hfc_opening {
	const struct hfc_caller *caller; /* needed unless it is opened only for reading */
	int flags;
	bool is_command;  /* not a reader: no prefetch, and no eviction on close */
	uint64_t request; /* a number of the caller's, for hfc_fs_undo_open() */
	pid_t thread_id;  /* of the caller, or 0 if it is unknown */

	uint64_t handle; /* this and the rest are the answer */
	bool bypass_pages, keep_pages;
	bool needs_flush;
};

int hfc_fs_open(struct hfc_fs *fs, uint64_t node_id, struct hfc_opening *opening);
int hfc_fs_create(struct hfc_fs *fs, uint64_t parent_id, const char *name, mode_t mode,
		  struct hfc_opening *opening, struct hfc_node_entry *entry);
void hfc_fs_close(struct hfc_fs *fs, uint64_t handle_id);

/* Closes the handle, if any, that a predecessor made for `request` and never handed out. */
void hfc_fs_undo_open(struct hfc_fs *fs, uint64_t request);

struct hfc_read {
	struct hfc_range range;
	bool unpaged; /* the reader asked to bypass the page cache, whatever the handle does */
	/* Called once if the read succeeds, which is short only at the end of the file. */
	void (*deliver)(void *context, const struct iovec *parts, int count);
	/* Makes the kernel query the file's attributes before its next read. Unused if `unpaged`.
	 */
	void (*expire_attributes)(void *context);
	void *context;
};

int hfc_fs_read(struct hfc_fs *fs, uint64_t handle_id, const struct hfc_read *read);

struct hfc_write {
	const char *bytes;
	size_t length;
	uint64_t offset;
	uint64_t request;     /* nonzero, and the same when the write is repeated */
	bool has_append_flag; /* the descriptor has O_APPEND now */
	bool repeated;	      /* a predecessor may have made it already */
	bool is_writeback;    /* of mapped pages */
	/*
	 * Returns the RWF_ flags of the writer's system call, which is slow. Fails with -EPERM if
	 * that writer's flags are never available, and otherwise with -ENODATA.
	 */
	int (*get_call_flags)(void *context);
	/* Called once if the write succeeds. The handle may be closed from then on. */
	void (*acknowledge)(void *context, size_t count);
	void *context;
};

int hfc_fs_write(struct hfc_fs *fs, uint64_t handle_id, const struct hfc_write *write);
int hfc_fs_allocate(struct hfc_fs *fs, uint64_t handle_id, int mode, off_t offset, off_t length);
int hfc_fs_sync(struct hfc_fs *fs, uint64_t handle_id, bool data_only);
int hfc_fs_sync_directory(struct hfc_fs *fs, uint64_t node_id);

/* One descriptor of the handle is being closed by the holder of the locks of `owner`. */
int hfc_fs_flush(struct hfc_fs *fs, uint64_t handle_id, uint64_t owner);

enum hfc_lock_call {
	HFC_LOCK_TEST,
	HFC_LOCK_RANGE,
	HFC_LOCK_FILE, /* flock(), of the kind in l_type */
};

/* Locks at the origin, which must be one that can be written. Never waits: -EAGAIN. */
int hfc_fs_lock(struct hfc_fs *fs, uint64_t handle_id, uint64_t owner, enum hfc_lock_call call,
		struct flock *lock);

/* A blocking request for a range lock, between its calls to hfc_fs_lock(). */
struct hfc_lock_waiter {
	uint64_t handle_id, owner;
	struct flock lock;

	/* The rest starts as zero. */
	GList link;
	int64_t next_check_at;
};

/*
 * Call after each -EAGAIN. Returns -EDEADLK if the owner would wait, directly or through others,
 * for itself; only one waiter of a cycle gets that. End the wait afterwards, whatever its result.
 */
[[nodiscard]] int hfc_fs_continue_lock_wait(struct hfc_fs *fs, struct hfc_lock_waiter *waiter);
void hfc_fs_end_lock_wait(struct hfc_fs *fs, struct hfc_lock_waiter *waiter);

/* The cache, file by file. These need a handle that may read. */

struct hfc_handle_facts {
	uint32_t slot, generation; /* of its entry in the file table */
	uint64_t inode_number;	   /* as in struct hfc_hello */
	uint32_t family_slot;
	bool cacheable;
};

int hfc_fs_describe(struct hfc_fs *fs, uint64_t handle_id, struct hfc_handle_facts *facts);
int hfc_fs_set_no_cache_blocks(struct hfc_fs *fs, uint64_t handle_id, bool no_cache_blocks);

struct hfc_warming {
	struct hfc_range range; /* its start returns where to go on */
	bool metadata_only;
	uint64_t fetched;
	bool cache_full;
};

/* -ENOEXEC if the file is not cached. */
int hfc_fs_warm(struct hfc_fs *fs, uint64_t handle_id, struct hfc_warming *warming);

struct hfc_file_usage {
	uint64_t size;
	bool is_hfile;
	struct hfc_usage cached;
};

/* With `evict`, then drops the file's blocks and pages. */
int hfc_fs_usage(struct hfc_fs *fs, uint64_t handle_id, bool evict, struct hfc_file_usage *usage);

/* Requests that do not come from the kernel. Paths are normalized, and relative to the root. */

/* Reads `range` of an HFile as a reader does, so that it is counted and admitted. Ignores errors.
 */
void hfc_fs_fetch_range(struct hfc_fs *fs, const char *path, struct hfc_range range);

/* Starts the prefetch of an HFile that has PREFETCH_BLOCKS_ON_OPEN. Ignores errors. */
void hfc_fs_start_prefetch(struct hfc_fs *fs, const char *path);

/* Drops the kernel's pages of the file that has `content`, if there is one. */
void hfc_fs_drop_content_pages(struct hfc_fs *fs, const struct hfc_content *content);

/* As hfc_fs_explain_policy(). */
[[nodiscard]] int hfc_fs_explain_path_policy(struct hfc_fs *fs, const char *path, json_t **result);

/* Sets a policy xattr as the daemon's user, or removes it if `value` is nullptr. */
[[nodiscard]] int hfc_fs_set_path_policy(struct hfc_fs *fs, const char *path, const char *name,
					 const char *value);
