/*
 * The inodes that the kernel references, indexed by id, by name and by identity, and their entries
 * in the file table. Only hfc_lock_inode_operations() waits. A function that returns an inode
 * returns a reference, or nullptr.
 */
#pragma once

#include <errno.h>

#include "core/fetch/origin_file.h"
#include "core/fs/state.h"

/* Filesystems and clients read coarse clocks, which may tick this rarely. */
constexpr int64_t HFC_CLOCK_TICK = 10 * HFC_MILLISECOND;

/* The state of a file just before or after a write. */
struct hfc_write_position {
	uint64_t sequence; /* as returned by hfc_invalidate_inode_data() */
	uint64_t offset;
	int64_t mtime; /* at the origin; 0 if it was not queried */
};

/* The file's size in the kernel, which can ignore a reply. See write_placement.h. */
struct hfc_kernel_size {
	int64_t lower_bound;
	int64_t estimate; /* -1 in a new worker, until it has reported the size */
};

/* The part of an inode that exists only while it has handles, and briefly afterwards. */
struct hfc_open_file {
	GList link; /* among the active inodes; its data is the inode */
	GQueue handles;
	/* Used by all read-only handles. It stays open briefly after the last one is closed. */
	struct hfc_origin_handle *shared_origin_handle;
	uint32_t reader_count, writer_count, lock_holder_count;
	bool is_writing; /* a writer has written since it last closed a descriptor */
	bool was_read;	 /* by a reader, not by a command */
	struct hfc_remote_device *remote_device; /* nullptr on a local filesystem; constant */
	int64_t closed_at;
	int64_t next_reconnection_at; /* see hfc_reconnect_open_file() */
	int64_t refresh_started_at;   /* 0 unless a background refresh is running */
	int64_t verified_at;	      /* see hfc_verify_open_file() */
	struct hfc_write_admission *write_admission;
	struct hfc_write_position admitted_position; /* after the last write that it received */
	/* Its open tells the kernel to drop the pages, which is certain only once it is used. */
	const struct hfc_handle *page_dropping_handle;
};

struct hfc_inode {
	struct hfc_fs *fs;
	struct hfc_inode_record *record;
	uint32_t id;

	/* Protected by the inode table's lock. */
	uint32_t reference_count; /* by children, handles and calls; the record has the kernel's */
	struct hfc_inode *parent;
	const char *name;
	struct hfc_origin_handle *replaced_file; /* see hfc_retain_replaced_file() */

	/* Protected by HFC_INODE_LOCKED. */
	int64_t queried_at; /* when the origin was asked for record->stat */
	int64_t changed_at; /* of the last change through the mount; older attributes are invalid */
	int64_t valid_until; /* 0 after a change through the mount: the origin must be queried */
	int64_t reported_size, reported_mtime; /* as last returned to the kernel */
	struct hfc_kernel_size kernel_size;
	uint64_t data_generation; /* incremented whenever the bytes may have changed */
	uint64_t write_sequence;  /* see hfc_invalidate_inode_data() */
	bool is_identified;	  /* `content` is known, or known to be nullptr */
	bool is_modified;	  /* written through the mount since it was last identified */
	bool is_operation_locked;
	uint32_t
		metadata_change_count; /* running changes, which update the attributes themselves */
	struct hfc_content *content;
	struct hfc_open_file *open;
};

/* Inodes share a fixed number of these. */
struct hfc_inode_lock {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
};

struct hfc_inode_lock *hfc_get_inode_lock(const struct hfc_inode *inode);
#define HFC_INODE_LOCKED(inode) HFC_LOCKED(&hfc_get_inode_lock(inode)->mutex)

/* A sleeping lock, which serializes an inode's identification, file locks and attribute changes. */
struct hfc_inode *hfc_lock_inode_operations(struct hfc_inode *inode);
void hfc_unlock_inode_operations(struct hfc_inode **inode);
#define HFC_INODE_OPERATIONS_LOCKED(inode)                                                         \
	[[gnu::cleanup(hfc_unlock_inode_operations),                                               \
	  maybe_unused]] struct hfc_inode *locked_inode = hfc_lock_inode_operations(inode)

/* Sets fs->inodes: from the shared table, or with a new root if `root_attributes` is given. */
void hfc_open_inode_table(struct hfc_fs *fs, const struct hfc_attributes *root_attributes);
uint32_t hfc_count_inodes(struct hfc_fs *fs);

struct hfc_inode *hfc_get_inode(struct hfc_fs *fs, uint64_t id);
struct hfc_inode *hfc_get_parent_inode(struct hfc_inode *inode);
struct hfc_inode *hfc_ref_inode(struct hfc_inode *inode);
void hfc_unref_inode(struct hfc_inode *inode);
typedef struct hfc_inode hfc_inode;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hfc_inode, hfc_unref_inode)

/* The inode that has this name; or, given `attributes` and stable ids, the inode of that file. */
struct hfc_inode *hfc_find_inode(struct hfc_inode *parent, const char *name,
				 const struct hfc_attributes *attributes);

/* The inode of the file that the origin has at this name, created if need be. Counts a lookup. */
struct hfc_inode *hfc_find_or_create_inode(struct hfc_inode *parent, const char *name,
					   const struct hfc_attributes *attributes);

/* False if `attributes` are certainly those of another file. */
bool hfc_inode_matches(const struct hfc_inode *inode, const struct hfc_attributes *attributes);

/*
 * The st_ino that the mount reports for inode `ino` on the origin's `device`. The mount has one
 * st_dev, but its origin may span filesystems or btrfs subvolumes whose inode numbers overlap.
 */
uint64_t hfc_map_inode_number(const struct hfc_fs *fs, uint64_t device, uint64_t ino);

static inline uint64_t hfc_get_inode_number(const struct hfc_inode *inode)
{
	const struct hfc_inode_identity *identity = &inode->record->identity;
	return hfc_map_inode_number(inode->fs, identity->device, identity->ino);
}

void hfc_move_inode(struct hfc_inode *inode, struct hfc_inode *parent, const char *name);

/* Removes the inode's name. If `is_deleted`, also its identity, which the origin may reuse. */
void hfc_detach_inode(struct hfc_inode *inode, bool is_deleted);

/*
 * Keeps a replaced file open until the kernel forgets its inode, for an open() that had already
 * looked the inode up: the kernel retries after -ESTALE, but only once.
 */
void hfc_retain_replaced_file(struct hfc_inode *inode, struct hfc_origin_handle *origin_handle);

/* Returns a reference, or nullptr. */
struct hfc_origin_handle *hfc_get_replaced_file(struct hfc_inode *inode);

/* The path of the inode, or of its child `name`, for g_free(). nullptr if it has lost its name. */
[[nodiscard]] char *hfc_get_inode_path(struct hfc_inode *inode, const char *name);
[[nodiscard]] char *hfc_get_last_inode_path(struct hfc_inode *inode);

/* If an inode's own path does not resolve, the inode is stale. */
static inline int hfc_map_path_error(int err)
{
	return err == -ENOENT || err == -ENOTDIR ? -ESTALE : err;
}

/* The rest need the inode's lock. */

static inline bool hfc_is_inode_open(const struct hfc_inode *inode)
{
	return inode->open && inode->open->handles.length;
}

/* The identity by the inode's last attributes, without a fingerprint. */
struct hfc_file_identity hfc_get_inode_file_identity(const struct hfc_inode *inode,
						     const char *path);

/* Updates the inode's entry in the file table. */
void hfc_publish_file_entry(struct hfc_inode *inode);

/* Takes over a reference to `content`, and returns the inode's old one. Either may be nullptr. */
struct hfc_content *hfc_swap_inode_content(struct hfc_inode *inode, struct hfc_content *content,
					   bool is_identified);
