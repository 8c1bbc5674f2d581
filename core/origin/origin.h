/*
 * Where the files really are. Paths are relative to the origin's root, which is ""; they hold no
 * "." or "..", and no symlink in them is ever followed. Any thread may call, every call may block
 * (so call hfc_will_block() first), and each returns a negative errno on failure.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/types.h>

#include "core/base/descriptor_store.h"
#include "core/base/error.h"

struct hfc_origin;

/* Whom a change is made for. NULL stands for the daemon itself. */
struct hfc_caller {
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t group_count;
	mode_t umask; /* applies unless the directory has a default ACL */
};

struct hfc_attributes {
	struct stat stat;
	/*
	 * With st_dev and st_ino, tells this file from every other that the origin has held: a
	 * creation time, say. It is the same across restarts; 0 if the origin has no such thing.
	 */
	uint64_t birth;
};

/* An open file. Each origin embeds this in a structure of its own. */
struct hfc_origin_file {
	int fd;		      /* the descriptor behind it, or -1 if there is none */
	_Atomic bool growing; /* a writer had it open, at open() or the last fstat() */
	bool decrypted;	      /* the origin stores it encrypted, and reads return plaintext */
};

/* `attributes` may be NULL, if they cost extra. Nonzero stops the walk. */
typedef int hfc_entry_visitor(void *context, const char *name, mode_t type, ino_t ino,
			      const struct hfc_attributes *attributes);

struct hfc_change {
	enum {
		HFC_CHANGE_MODE = 1,
		HFC_CHANGE_OWNER = 2, /* an id of -1 stays as it is */
		HFC_CHANGE_SIZE = 4,
		HFC_CHANGE_TIMES = 8, /* as for utimensat() */
	} what;
	mode_t mode;
	uid_t uid;
	gid_t gid;
	off_t size;
	struct timespec times[2];
};

struct hfc_origin_ops {
	void (*destroy)(struct hfc_origin *origin);
	int (*stat)(struct hfc_origin *origin, const char *path, struct hfc_attributes *attributes);
	/* Optional. Finds a file by st_ino wherever it has moved; -ENOENT if it was deleted. */
	int (*stat_by_id)(struct hfc_origin *origin, ino_t ino, struct hfc_attributes *attributes);
	/* Visits each entry but "." and "..". */
	int (*list)(struct hfc_origin *origin, const char *path, hfc_entry_visitor *visit,
		    void *context);
	int (*statfs)(struct hfc_origin *origin, struct statvfs *status);
	ssize_t (*readlink)(struct hfc_origin *origin, const char *path, char *target, size_t room);
	/* As the system calls: with no room, they return the length needed. */
	ssize_t (*getxattr)(struct hfc_origin *origin, const char *path, const char *name,
			    void *value, size_t room);
	ssize_t (*listxattr)(struct hfc_origin *origin, const char *path, char *names, size_t room);

	/* Opens a regular file, with the flags and mode of open(2), and gives its attributes. */
	int (*open)(struct hfc_origin *origin, const struct hfc_caller *caller, const char *path,
		    int flags, mode_t mode, struct hfc_origin_file **file,
		    struct hfc_attributes *attributes);
	/*
	 * Takes up a file that an earlier process had open: by its descriptor, which the origin
	 * then owns, or where files have none, by its attributes and last known path. Does not
	 * block.
	 */
	int (*adopt)(struct hfc_origin *origin, int fd, const char *path,
		     const struct hfc_attributes *attributes, struct hfc_origin_file **file);
	int (*close)(struct hfc_origin *origin, struct hfc_origin_file *file);
	int (*fstat)(struct hfc_origin *origin, struct hfc_origin_file *file,
		     struct hfc_attributes *attributes);
	/* Short only at the end of the file. Many threads may read one file at once. */
	ssize_t (*read)(struct hfc_origin *origin, struct hfc_origin_file *file, void *bytes,
			size_t length, uint64_t offset);
	/*
	 * Only if `immutable`. After a read: a number that any write changes, and new times do not;
	 * or 0 if it is unknown.
	 */
	uint64_t (*edition)(struct hfc_origin *origin, struct hfc_origin_file *file);
	/*
	 * Optional, for an origin whose calls keep a process from exiting. Returns false if a call
	 * that began earlier is still running at `deadline`. One caller at a time.
	 */
	bool (*wait_for_calls)(struct hfc_origin *origin, int64_t deadline);

	/*
	 * The rest is NULL in an origin that cannot be written. One that can gives each file a
	 * descriptor, on which syncing and locking are plain system calls.
	 */
	ssize_t (*write)(struct hfc_origin *origin, const struct hfc_caller *caller,
			 struct hfc_origin_file *file, const void *bytes, size_t length,
			 uint64_t offset);
	/*
	 * Writes at the end of the file as the origin sees it, whatever flags `file` was opened
	 * with, and sets `offset` to where the bytes start if the origin reports that. May be
	 * short.
	 */
	ssize_t (*append)(struct hfc_origin *origin, const struct hfc_caller *caller,
			  struct hfc_origin_file *file, const void *bytes, size_t length,
			  uint64_t *offset);
	/* Unlike fstat(), this does not make NFS flush the file. It moves the file position. */
	off_t (*get_size)(struct hfc_origin *origin, struct hfc_origin_file *file);
	int (*allocate)(struct hfc_origin *origin, const struct hfc_caller *caller,
			struct hfc_origin_file *file, int mode, off_t offset, off_t length);
	/* Changes `file` if there is one, else `path`. */
	int (*change)(struct hfc_origin *origin, const struct hfc_caller *caller, const char *path,
		      struct hfc_origin_file *file, const struct hfc_change *change);
	/* A directory, a symlink to `target`, or a special file, as `mode` says. */
	int (*make)(struct hfc_origin *origin, const struct hfc_caller *caller, const char *path,
		    mode_t mode, dev_t device, const char *target);
	int (*remove)(struct hfc_origin *origin, const struct hfc_caller *caller, const char *path,
		      bool directory);
	int (*rename)(struct hfc_origin *origin, const struct hfc_caller *caller, const char *from,
		      const char *to, unsigned flags);
	int (*link)(struct hfc_origin *origin, const struct hfc_caller *caller, const char *from,
		    const char *to);
	/* Of `file` if there is one, else of `path`. A NULL value removes it. */
	int (*setxattr)(struct hfc_origin *origin, const struct hfc_caller *caller,
			const char *path, struct hfc_origin_file *file, const char *name,
			const void *value, size_t length, int flags);
	int (*sync_directory)(struct hfc_origin *origin, const char *path);
};

struct hfc_origin {
	const struct hfc_origin_ops *ops;
	const char *name;	   /* the same at every mount of it: a real path, or a URL */
	const char *hdfs_root;	   /* "" or "/PATH" in HDFS; nullptr for a directory */
	_Atomic dev_t root_device; /* st_dev of the root; changes when the root is reopened */
	bool stable_ids; /* st_ino follows a file for life; false on FUSE, which may make them up */
	bool immutable;	 /* bytes never change in place, and times need not settle (HDFS) */
	bool remote;	 /* reads pay a round trip, and the kernel does not read ahead for us */
	bool unsafe_writes; /* it may acknowledge writes that it then loses (fuse-dfs) */
	bool shares_policy; /* user.hfcache.* xattrs of the origin itself apply */
	bool single_user;   /* it acts as one user, and its mode bits do not tell who may read */
	/* Optional: the path that misses take, and why. A static string. */
	const char *(*read_path)(struct hfc_origin *origin);
};

/* Whether an ORIGIN argument is a URL rather than a directory. */
bool hfc_origin_is_url(const char *origin);

/*
 * `root_fd` is an open directory, which the origin then owns, and `name` is its real path. If its
 * filesystem disconnects and is mounted again, the origin reopens `name`, and passes the new
 * descriptor to `store` unless that is nullptr.
 */
int hfc_directory_origin_open(int root_fd, const char *name,
			      const struct hfc_descriptor_store *store, struct hfc_origin **origin,
			      struct hfc_error *error);

/* The --hadoop-conf-dir and --hdfs-* options. */
struct hfc_hdfs_settings {
	char *conf_dir, *user;
	char *ca_file;	 /* nullptr for the system's certificate authorities */
	int64_t timeout; /* in nanoseconds */
	bool direct_reads, cleartext_reads, persist_decrypted;
};

/* With `must_answer`, fails unless HDFS answers and the root is a directory; else does no I/O. */
int hfc_hdfs_origin_open(const char *url, const struct hfc_hdfs_settings *settings,
			 bool must_answer, struct hfc_origin **origin, struct hfc_error *error);
