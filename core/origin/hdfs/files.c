#include "core/origin/hdfs/files.h"

#include <errno.h>

#include "core/base/lock.h"

/* The balancer moves replicas, perhaps nearer. */
#define LAYOUT_FRESH_FOR (600 * HFC_SECOND)

struct hfc_hdfs_file {
	uint64_t id; /* first, as it is the key */
	struct hfc_hdfs_files *files;
	/* Under the lock of `files`. */
	unsigned holders;
	uint64_t length; /* with `modified`, as last seen */
	int64_t modified;
	struct hfc_hdfs_layout
		*layout; /* NULL until located, and once the file is known to have changed */
	int64_t fresh_until;
	uint64_t edition;
	bool locating;
};

struct hfc_hdfs_files {
	struct hfc_webhdfs *web;
	bool use_hostnames;

	pthread_mutex_t lock;
	pthread_cond_t located;
	GHashTable *open;
};

struct hfc_hdfs_files *hfc_hdfs_files_new(struct hfc_webhdfs *web, bool use_hostnames)
{
	struct hfc_hdfs_files *files = g_new(struct hfc_hdfs_files, 1);
	*files = (struct hfc_hdfs_files){
		.web = web,
		.use_hostnames = use_hostnames,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.located = PTHREAD_COND_INITIALIZER,
		.open = g_hash_table_new(g_int64_hash, g_int64_equal),
	};
	return files;
}

void hfc_hdfs_files_free(struct hfc_hdfs_files *files)
{
	g_hash_table_unref(files->open);
	g_free(files);
}

static void clear_layout(void *layout)
{
	hfc_hdfs_blocks_clear(&((struct hfc_hdfs_layout *)layout)->blocks);
}

void hfc_hdfs_layout_drop(struct hfc_hdfs_layout **layout)
{
	if (*layout)
		g_atomic_rc_box_release_full(*layout, clear_layout);
	*layout = NULL;
}

struct hfc_hdfs_file *hfc_hdfs_file_hold(struct hfc_hdfs_files *files, uint64_t id)
{
	HFC_LOCKED(&files->lock);
	struct hfc_hdfs_file *file = g_hash_table_lookup(files->open, &id);
	if (!file) {
		file = g_new(struct hfc_hdfs_file, 1);
		*file = (struct hfc_hdfs_file){.id = id, .files = files};
		g_hash_table_add(files->open, file);
	}
	file->holders++;
	return file;
}

void hfc_hdfs_file_release(struct hfc_hdfs_file *file)
{
	HFC_LOCKED(&file->files->lock);
	if (--file->holders)
		return;
	g_hash_table_remove(file->files->open, file);
	hfc_hdfs_layout_drop(&file->layout);
	g_free(file);
}

uint64_t hfc_hdfs_file_id(const struct hfc_hdfs_file *file)
{
	return file->id;
}

void hfc_hdfs_files_observe(struct hfc_hdfs_files *files, const struct hfc_hdfs_status *status)
{
	HFC_LOCKED(&files->lock);
	struct hfc_hdfs_file *file = g_hash_table_lookup(files->open, &status->id);
	if (!file || (file->length == status->length && file->modified == status->modified))
		return;
	file->length = status->length;
	file->modified = status->modified;
	hfc_hdfs_layout_drop(&file->layout);
}

static const char *detour_for(const struct hfc_hdfs_status *status,
			      const struct hfc_hdfs_blocks *blocks, bool located)
{
	/* Read directly, the first two would give wrong bytes with right checksums. */
	if (status->encrypted)
		return HFC_HDFS_BY_OPEN("the file is in an encryption zone");
	if (status->erasure_coded || blocks->striped)
		return HFC_HDFS_BY_OPEN("the file is erasure-coded");
	if (!located)
		return HFC_HDFS_BY_OPEN("the server gives no block locations");
	if (blocks->growing || blocks->length != status->length)
		return HFC_HDFS_BY_OPEN("the file is being written");
	return NULL;
}

/* Replaces `*fetched`, unless it fails. */
static int fetch_layout(struct hfc_hdfs_file *file, const struct hfc_hdfs_status *status,
			struct hfc_hdfs_effort *effort, struct hfc_hdfs_layout **fetched)
{
	struct hfc_hdfs_files *files = file->files;
	hfc_hdfs_files_observe(files, status);
	json_auto_t *json = NULL;
	int err = hfc_webhdfs_call(files->web, hfc_hdfs_id_path(status->id).text,
				   "op=GET_BLOCK_LOCATIONS", effort, &json);
	if (err && err != -EINVAL && err != -ENOTSUP)
		return err;

	struct hfc_hdfs_layout *layout = g_atomic_rc_box_new0(struct hfc_hdfs_layout);
	bool located = !hfc_hdfs_parse_blocks(json, files->use_hostnames, &layout->blocks);
	layout->length = status->length;
	layout->detour = detour_for(status, &layout->blocks, located);
	hfc_hdfs_layout_drop(fetched);
	*fetched = layout;

	/* If another status came meanwhile, later reads must not take this for its layout. */
	HFC_LOCKED(&files->lock);
	if (file->length == status->length && file->modified == status->modified) {
		hfc_hdfs_layout_drop(&file->layout);
		file->layout = g_atomic_rc_box_acquire(layout);
		file->fresh_until = hfc_now_coarse() + LAYOUT_FRESH_FOR;
		file->edition = layout->blocks.edition;
	}
	return 0;
}

uint64_t hfc_hdfs_file_edition(struct hfc_hdfs_file *file)
{
	HFC_LOCKED(&file->files->lock);
	return file->edition;
}

int hfc_hdfs_file_locate(struct hfc_hdfs_file *file, const struct hfc_hdfs_status *status,
			 struct hfc_hdfs_effort *effort, _Atomic bool *growing)
{
	/* Always anew: opening a file to append to it changes nothing in its status. */
	struct hfc_hdfs_layout *layout = NULL;
	int err = fetch_layout(file, status, effort, &layout);
	if (!err)
		*growing = layout->blocks.growing;
	hfc_hdfs_layout_drop(&layout);
	return err;
}

/*
 * Gives the file's layout, if it has one other than `*layout`. Returns -ENODATA if this thread is
 * to fetch one; if that is only to freshen it, it gives the old one too.
 */
static int share_layout(struct hfc_hdfs_file *file, int64_t deadline,
			struct hfc_hdfs_layout **layout)
{
	struct hfc_hdfs_files *files = file->files;
	HFC_LOCKED(&files->lock);
	while (!file->layout || file->layout == *layout) {
		if (!file->locating) {
			file->locating = true;
			return -ENODATA;
		}
		if (!hfc_wait_until(&files->located, &files->lock, deadline))
			return -EIO;
	}
	hfc_hdfs_layout_drop(layout);
	*layout = g_atomic_rc_box_acquire(file->layout);
	if (file->locating || hfc_now_coarse() < file->fresh_until)
		return 0;
	file->fresh_until = hfc_now_coarse() + LAYOUT_FRESH_FOR;
	file->locating = true;
	return -ENODATA;
}

/* Ends the turn that share_layout() gave this thread. */
static int relocate(struct hfc_hdfs_file *file, struct hfc_hdfs_effort *effort,
		    struct hfc_hdfs_layout **layout)
{
	json_auto_t *json = NULL;
	struct hfc_hdfs_status status;
	int err = hfc_webhdfs_status_by_id(file->files->web, file->id, effort, &json, &status);
	if (!err)
		err = fetch_layout(file, &status, effort, layout);

	HFC_LOCKED(&file->files->lock);
	file->locating = false;
	pthread_cond_broadcast(&file->files->located);
	return err;
}

int hfc_hdfs_file_next_layout(struct hfc_hdfs_file *file, struct hfc_hdfs_effort *effort,
			      struct hfc_hdfs_layout **layout)
{
	bool failed = *layout;
	int err = share_layout(file, effort->deadline, layout);
	if (err == -EIO)
		hfc_fail(&effort->error, err, "no block locations came in time");
	if (err != -ENODATA)
		return err;
	if (!*layout)
		return relocate(file, effort, layout);

	/* With a layout in hand, the DataNodes may serve while the NameNode does not. */
	int64_t now = hfc_now();
	struct hfc_hdfs_effort brief = {.deadline = now + (effort->deadline - now) / 4,
					.once = true};
	err = relocate(file, &brief, layout);
	if (!failed || !err || err == -EIO)
		return 0;
	effort->error = brief.error;
	return err;
}
