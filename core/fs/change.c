/* Changes to attributes and names, straight through to the origin. */
#include <errno.h>
#include <stdio.h>

#include "core/fs/file_key.h"
#include "core/fs/metadata_change.h"
#include "core/fs/names.h"
#include "core/fs/path_lock.h"
#include "core/fs/revalidation.h"
#include "core/fs/write.h"
#include "core/fs/write_placement.h"

static int change_attributes(struct hfc_inode *inode, const struct hfc_caller *caller,
			     struct hfc_handle *handle, const struct hfc_change *change)
{
	struct hfc_fs *fs = inode->fs;
	HFC_PATH_LOCKED(path, fs, inode, nullptr);
	g_auto(hfc_metadata_change) metadata_change;
	int err = hfc_begin_metadata_change(&metadata_change, inode, path);
	/* An open file can be changed even when its name has gone. */
	const struct hfc_origin_handle *origin_handle =
		handle ? handle->origin_handle : metadata_change.origin_handle;
	if (err && (err != -ESTALE || !origin_handle))
		return err;

	bool resizes = change->what & HFC_CHANGE_SIZE, seen = !err;
	if (resizes && handle && (err = hfc_check_truncation(handle, change->size)))
		return err;
	if (resizes)
		hfc_invalidate_inode_data(inode);
	err = fs->origin->ops->change(
		fs->origin, caller, path,
		origin_handle && (handle || !seen || !path) ? origin_handle->file : NULL, change);
	if (resizes)
		hfc_invalidate_inode_data(inode);
	if (!err && !resizes && seen)
		hfc_commit_metadata_change(&metadata_change, path, change->what & HFC_CHANGE_TIMES);
	else
		hfc_invalidate_attributes(inode);
	return hfc_map_path_error(err);
}

int hfc_fs_change(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t node_id,
		  uint64_t handle_id, const struct hfc_change *change, struct hfc_node_entry *entry)
{
	g_autoptr(hfc_inode) inode = hfc_get_inode(fs, node_id);
	int err = inode ? change_attributes(inode, caller, hfc_get_handle(fs, handle_id), change)
			: -ESTALE;
	if (err || (err = hfc_revalidate_inode(inode)))
		return err;
	/* The kernel holds the file's pages still until it has this answer. */
	hfc_fill_node_entry(inode, entry);
	return 0;
}

/* A name in a directory. */
struct place {
	struct hfc_inode *parent;
	const char *name;
	const char *path; /* owned by a path lock; NULL if the directory has lost its own */
};

typedef struct place place_t;

static struct place place_of(struct hfc_fs *fs, uint64_t parent_id, const char *name)
{
	return (struct place){.parent = hfc_get_inode(fs, parent_id), .name = name};
}

static struct hfc_path_operand get_path_operand(const struct place *place)
{
	return (struct hfc_path_operand){place->parent, place->name};
}

/* Whatever was tried there, the directory's times and links may have changed. */
static void leave_place(struct place *place)
{
	if (place->parent)
		hfc_invalidate_attributes(place->parent);
	g_clear_pointer(&place->parent, hfc_unref_inode);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(place_t, leave_place)

/* A reference to the inode of the file that is there now, or NULL. */
static struct hfc_inode *occupant(const struct place *place)
{
	struct hfc_origin *origin = place->parent->fs->origin;
	struct hfc_attributes attributes;
	if (origin->ops->stat(origin, place->path, &attributes))
		return NULL;
	return hfc_find_inode(place->parent, place->name, &attributes);
}

int hfc_fs_make(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t parent_id,
		const char *name, mode_t mode, dev_t device, const char *target,
		struct hfc_node_entry *entry)
{
	g_auto(place_t) place = place_of(fs, parent_id, name);
	g_auto(hfc_path_lock) lock;
	place.path = hfc_lock_path(fs, &lock, get_path_operand(&place));
	if (!place.path)
		return -ESTALE;
	struct hfc_attributes attributes;
	int64_t queried_at = hfc_now();
	int err = fs->origin->ops->make(fs->origin, caller, place.path, mode, device, target);
	if (err || (err = fs->origin->ops->stat(fs->origin, place.path, &attributes)))
		return err;
	g_autoptr(hfc_inode) inode =
		hfc_name_made(place.parent, name, &attributes, queried_at, entry);
	return inode ? 0 : -ENFILE;
}

static bool lives_on(const struct hfc_metadata_change *victim)
{
	return !S_ISDIR(victim->before.stat.st_mode) && victim->before.stat.st_nlink > 1;
}

/* A remote origin would leave a hidden name in the directory for a file that is held open. */
static bool retains_replaced_files(const struct hfc_fs *fs)
{
	return !fs->origin->remote;
}

/* Before the file at `path` loses that name. `inode` may be NULL. */
static int prepare_loss(struct hfc_metadata_change *victim, struct hfc_inode *inode,
			const char *path)
{
	int err = inode ? hfc_begin_metadata_change(victim, inode, path) : 0;
	if (inode && !err && victim->content && lives_on(victim))
		hfc_open_changed_file(victim, path);
	return err;
}

static void record_loss(struct hfc_metadata_change *victim, const struct place *place)
{
	struct hfc_fs *fs = place->parent->fs;
	struct hfc_inode *inode = victim->inode;
	g_autoptr(hfc_inode) named = hfc_find_inode(place->parent, place->name, NULL);
	if (named)
		hfc_detach_inode(named, false);
	if (!inode)
		return;
	if (lives_on(victim)) {
		hfc_commit_metadata_change(victim, NULL, false);
		return;
	}

	hfc_detach_inode(inode, true);
	if (S_ISDIR(victim->before.stat.st_mode))
		hfc_policies_notify_rmdir(fs->policies, place->path);
	if (victim->content)
		hfc_retire_content(victim->content);
	hfc_mark_inode_deleted(inode);
	hfc_close_idle_inode(inode);
}

int hfc_fs_remove(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t parent_id,
		  const char *name, bool directory)
{
	g_auto(place_t) place = place_of(fs, parent_id, name);
	g_auto(hfc_path_lock) lock;
	place.path = hfc_lock_path(fs, &lock, get_path_operand(&place));
	if (!place.path)
		return -ESTALE;
	g_autoptr(hfc_inode) inode = occupant(&place);
	g_auto(hfc_metadata_change) victim = {0};
	int err = prepare_loss(&victim, inode, place.path);
	if (err || (err = fs->origin->ops->remove(fs->origin, caller, place.path, directory)))
		return err;
	record_loss(&victim, &place);
	hfc_policies_notify_file_change(fs->policies, place.path);
	return 0;
}

/* The type of the inode that has this name; 0 if there is none. */
static mode_t type_named(struct hfc_fs *fs, uint64_t parent_id, const char *name)
{
	g_autoptr(hfc_inode) parent = hfc_get_inode(fs, parent_id);
	g_autoptr(hfc_inode) inode = parent ? hfc_find_inode(parent, name, NULL) : NULL;
	return inode ? inode->record->identity.type : 0;
}

static void record_move(struct hfc_metadata_change *mover, const struct place *to)
{
	if (!mover->inode)
		return;
	hfc_move_inode(mover->inode, to->parent, to->name);
	hfc_commit_metadata_change(mover, to->path, false);
}

static int rename_and_record(const struct hfc_caller *caller, const struct place *from,
			     const struct place *to, unsigned flags)
{
	struct hfc_fs *fs = from->parent->fs;
	g_autoptr(hfc_inode) moving = occupant(from);
	g_autoptr(hfc_inode) displaced = occupant(to);
	if (moving == displaced)
		return fs->origin->ops->rename(fs->origin, caller, from->path, to->path, flags);

	/* Operation locks are taken in the order of inode ids, so two renames cannot deadlock. */
	g_auto(hfc_metadata_change) mover = {0};
	g_auto(hfc_metadata_change) victim = {0};
	bool victim_first = moving && displaced && displaced->id < moving->id;
	int err = victim_first ? prepare_loss(&victim, displaced, to->path) : 0;
	if (!err && moving)
		err = hfc_begin_metadata_change(&mover, moving, from->path);
	if (!err && !victim_first)
		err = prepare_loss(&victim, displaced, to->path);
	bool retains_replaced_file = !err && displaced && retains_replaced_files(fs) &&
				     !(flags & RENAME_EXCHANGE) && !lives_on(&victim);
	if (retains_replaced_file)
		hfc_open_changed_file(&victim, to->path);
	if (err || (err = fs->origin->ops->rename(fs->origin, caller, from->path, to->path, flags)))
		return err;

	if (retains_replaced_file)
		hfc_retain_replaced_file(displaced, victim.origin_handle);
	if (flags & RENAME_EXCHANGE)
		record_move(&victim, from);
	else
		record_loss(&victim, to);
	record_move(&mover, to);
	return 0;
}

int hfc_fs_rename(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t parent_id,
		  const char *name, uint64_t new_parent_id, const char *new_name, unsigned flags)
{
	bool exchanges = flags & RENAME_EXCHANGE;
	mode_t displaced = type_named(fs, new_parent_id, new_name);
	bool moves_directory =
		S_ISDIR(type_named(fs, parent_id, name)) || (exchanges && S_ISDIR(displaced));
	g_autofree char *old_path = nullptr, *new_path = nullptr;
	{
		g_auto(place_t) from = place_of(fs, parent_id, name);
		g_auto(place_t) to = place_of(fs, new_parent_id, new_name);
		g_auto(hfc_path_lock) lock;
		hfc_lock_path_pair(fs, &lock, get_path_operand(&from), get_path_operand(&to),
				   moves_directory || (displaced && retains_replaced_files(fs)));
		from.path = lock.paths[0];
		to.path = lock.paths[1];
		int err = from.path && to.path ? rename_and_record(caller, &from, &to, flags)
					       : -ESTALE;
		if (err)
			return err;
		if (!moves_directory) {
			hfc_policies_notify_file_change(fs->policies, from.path);
			hfc_policies_notify_file_change(fs->policies, to.path);
			return 0;
		}
		hfc_rename_directory(fs->catalog, from.path, to.path, exchanges);
		old_path = g_strdup(from.path);
		new_path = g_strdup(to.path);
	}
	/* This visits the moved files, so it must not hold up lookups. */
	hfc_update_path_keys(fs, new_path);
	if (exchanges)
		hfc_update_path_keys(fs, old_path);
	return 0;
}

static int link_and_record(struct hfc_inode *inode, const struct hfc_caller *caller,
			   const struct place *to)
{
	struct hfc_origin *origin = inode->fs->origin;
	g_auto(hfc_path_lock) lock;
	hfc_lock_path_pair(inode->fs, &lock, (struct hfc_path_operand){.inode = inode},
			   get_path_operand(to), false);
	const char *from = lock.paths[0], *new_path = lock.paths[1];
	if (!from || !new_path)
		return -ESTALE;
	g_auto(hfc_metadata_change) metadata_change;
	int err = hfc_begin_metadata_change(&metadata_change, inode, from);
	if (!err && !(err = origin->ops->link(origin, caller, from, new_path)))
		hfc_commit_metadata_change(&metadata_change, from, false);
	return err;
}

int hfc_fs_link(struct hfc_fs *fs, const struct hfc_caller *caller, uint64_t node_id,
		uint64_t new_parent_id, const char *new_name, struct hfc_node_entry *entry)
{
	g_autoptr(hfc_inode) inode = hfc_get_inode(fs, node_id);
	int err;
	{
		g_auto(place_t) to = place_of(fs, new_parent_id, new_name);
		err = inode ? link_and_record(inode, caller, &to) : -ESTALE;
	}
	return err ? err : hfc_fs_lookup(fs, new_parent_id, new_name, entry);
}

int hfc_fs_sync_directory(struct hfc_fs *fs, uint64_t node_id)
{
	g_autoptr(hfc_inode) inode = hfc_get_inode(fs, node_id);
	HFC_PATH_LOCKED(path, fs, inode, nullptr);
	if (!path || !fs->origin->ops->sync_directory)
		return 0;
	return hfc_map_path_error(fs->origin->ops->sync_directory(fs->origin, path));
}
