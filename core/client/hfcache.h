/*
 * libhfcache: a look-aside client of the hfcache daemon. A program looks in the cache, fetches its
 * own misses from its own file system (the origin), and submits those bytes to the daemon.
 *
 * Trouble with the cache is a miss. No call waits for the daemon for more than 100 ms, and a client
 * attaches again by itself. Any thread may call any function, except on a handle that is being
 * closed. A function that returns int returns 0 or a negative errno. Handles do not survive fork().
 */
#ifndef HFCACHE_H
#define HFCACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

#define HFCACHE_API_VERSION 1

/* Connecting */

struct hfc_client;

/*
 * `daemon` is the path of a daemon's socket, or an hfcache mount point. `origin` is the URI of the
 * directory to which all other paths are relative, such as "hdfs://prod/hbase". The daemon need not
 * be running: this fails only with -EINVAL, -ENAMETOOLONG or -ENOMEM. A client has one thread of
 * its own, which attaches and checks the connection.
 */
int hfc_connect(const char *daemon, const char *origin, struct hfc_client **client);

/* Every file of `client` must have been closed. */
void hfc_disconnect(struct hfc_client *client);

struct hfc_client_status {
	bool is_attached;
	bool may_insert;       /* otherwise only a mount's daemon can fill the cache for it */
	uint32_t change_count; /* grows each time that `is_attached` changes */
	char reason[256];      /* why it is not attached */
};

/* Never waits. A daemon that stops replying shows here within two seconds. */
void hfc_get_client_status(struct hfc_client *client, struct hfc_client_status *status);

/* Waits for the daemon to process what has been submitted. Fails with -ETIMEDOUT or -ENOTCONN. */
int hfc_flush_client(struct hfc_client *client);

/* Reading */

/* One version of a file, as the origin describes it. */
struct hfc_file_description {
	const char *path;
	/* A number that follows the file through renames and is never reused, or 0. */
	uint64_t file_id;
	/* A hash that changes whenever the bytes do, as of an ETag, or 0. See hfc_hash_version().
	 */
	uint64_t version;
	uint64_t size;
	int64_t mtime;	   /* in nanoseconds */
	bool is_encrypted; /* the program sees its plaintext, which must not reach a device */
};

/* Extends the hash `previous`, which is 0 at first, by `length` bytes. */
uint64_t hfc_hash_version(uint64_t previous, const void *bytes, size_t length);

/* Extends it by the next block of an HDFS file. A mount of that HDFS computes the same version. */
uint64_t hfc_hash_hdfs_block(uint64_t previous, const char *pool_id, int64_t block_id,
			     uint64_t generation_stamp, uint64_t length);

struct hfc_file;

/*
 * Call after the origin has checked the reader's permission. It succeeds without a daemon, and for
 * a file that is no HFile: reads are then misses. Fails with -EINVAL, -ENAMETOOLONG or -ENOMEM.
 */
int hfc_open_file(struct hfc_client *client, const struct hfc_file_description *description,
		  struct hfc_file **file);

/* Discards a written file that has not been committed. */
void hfc_close_file(struct hfc_file *file);

/*
 * The daemon identifies a version by its last bytes. Returns how many it needs, or 0. Call this
 * after hfc_open_file(), and before each hfc_submit_range(), since a new daemon needs them again.
 */
size_t hfc_get_required_tail_length(struct hfc_file *file);
int hfc_submit_tail(struct hfc_file *file, const void *bytes, size_t length);

enum hfc_hint {
	HFC_HINT_NO_CACHE_BLOCKS = 1, /* as setCacheBlocks(false): admits no data block */
	HFC_HINT_SCAN = 2,	      /* uses only idle space; implied after 4 MiB in sequence */
	HFC_HINT_PREFETCH = 4,	      /* no reader has asked for these bytes yet */
	HFC_HINT_COMPACTION = 8,      /* a hit counts as no access, and a miss is not submitted */
};

/*
 * Copies the cached prefix of `length` bytes at `offset`, and returns its length, which is 0 for a
 * miss. Each byte of `buffer` after the prefix is unchanged or zero.
 */
size_t hfc_read_cached_range(struct hfc_file *file, void *buffer, size_t length, uint64_t offset,
			     unsigned hints);

/*
 * Optional, after a miss of `length` bytes at `offset` that takes its own request to the origin.
 * Returns how many more bytes to fetch in that request: up to 256 KiB where readers make short
 * scans, and otherwise 0. Submit them all in one call from the same thread. If that thread reads
 * on, hfc_read_cached_range() returns the extra bytes, and only then are they admitted.
 */
size_t hfc_get_read_ahead_length(struct hfc_file *file, size_t length, uint64_t offset);

/*
 * Submits the bytes at `offset`, as fetched from the origin or written to it. Ranges need not be
 * aligned to blocks. It copies them and returns; the daemon verifies and admits them later. Fails
 * with -ENOBUFS if the daemon is behind, or -ENOTCONN if it does not accept this file now. Neither
 * needs handling.
 */
int hfc_submit_range(struct hfc_file *file, const void *bytes, size_t length, uint64_t offset,
		     unsigned hints);

/* Drops a range that failed the reader's own checksum. */
int hfc_evict_range(struct hfc_file *file, uint64_t offset, uint64_t length);

/* True once, if the file's policy asks this client to submit it all with HFC_HINT_PREFETCH. */
bool hfc_take_prefetch_request(struct hfc_file *file);

/*
 * Call before each fetch of a prefetch. -ENOSPC means that the cache is full: stop fetching, and
 * resume once a later call, with any handle of the file, returns 0. Other errors need no handling.
 */
int hfc_check_prefetch(struct hfc_file *file);

/* Writing */

enum hfc_create_flag {
	HFC_CREATE_ENCRYPTED = 1,  /* as `is_encrypted` in struct hfc_file_description */
	HFC_CREATE_COMPACTION = 2, /* the file is a compaction's output, and not a flush's */
};

/*
 * Starts a file whose bytes hfc_submit_range() takes in order, from offset 0, and from one thread
 * at a time. Ranges of 64 KiB or more are the cheapest. If the daemon is behind, those calls wait
 * for at most 3% of the file's age plus 80 ms in total, and then drop ranges, but never the last
 * 1 MiB. After -ENOBUFS, continue with the next range. After -ENOTCONN, the file is not cached.
 */
int hfc_create_file(struct hfc_client *client, const char *path, unsigned flags,
		    struct hfc_file **file);

/*
 * Declares that a file created with HFC_CREATE_COMPACTION replaces the open file `input`, whose hot
 * key ranges it then inherits. Call it for each input before the first range. Fails with -ENOENT if
 * the daemon has not identified `input`.
 */
int hfc_declare_compaction_input(struct hfc_file *output, struct hfc_file *input);

/*
 * Call after the origin's close has succeeded. No reader sees the bytes before. After -ETIMEDOUT
 * the daemon still commits the file, once it has caught up.
 */
int hfc_commit_file(struct hfc_file *file, const struct hfc_file_description *description);

/* Changes at the origin. A missed report costs misses or space, and never gives a wrong byte. */

/* A file was renamed, or its attributes were changed, but not its bytes. */
int hfc_report_file_rename(struct hfc_client *client, const struct hfc_file_description *before,
			   const struct hfc_file_description *after);
int hfc_report_directory_rename(struct hfc_client *client, const char *from, const char *to);

/* A file was deleted or overwritten, or a directory was deleted with all its files. */
int hfc_report_deletion(struct hfc_client *client, const char *path);

/* Policy. A daemon without a mount asks its clients for the origin's xattrs and table schemas. */

struct hfc_policy_query {
	bool is_schema; /* for the newest ".tableinfo" file in `directory`; otherwise its xattrs */
	uint64_t version; /* of the last answer, or 0. If that still holds, no answer is needed. */
	char directory[4096];
};

/* Call several times a second, and repeat until it fails, as it does with -ENODATA. */
int hfc_take_policy_query(struct hfc_client *client, struct hfc_policy_query *query);

/*
 * `bytes` are the file, or the name and value of each "user.hfcache." xattr with a NUL after both.
 * `length` is 0 if there is none, and at most 128 KiB.
 */
int hfc_answer_policy_query(struct hfc_client *client, const char *directory, uint64_t version,
			    const void *bytes, size_t length);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}
#endif

#endif
