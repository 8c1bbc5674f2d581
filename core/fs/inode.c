#include "core/fs/inode.h"

#include <string.h>
#include <xxhash.h>

#include "core/fs/file_key.h"

enum {
	INODE_LOCK_COUNT = 256
};

struct hfc_inode_table {
	pthread_mutex_t lock;
	struct hfc_slot_allocator slots;
	GHashTable *by_name;	 /* a set of inodes */
	GHashTable *by_identity; /* keyed by the identities in their records */
	struct hfc_inode_lock inode_locks[INODE_LOCK_COUNT];
};

static guint hash_name(const void *key)
{
	const struct hfc_inode *inode = key;
	return g_str_hash(inode->name) + inode->parent->id * 2654435761U;
}

static gboolean are_names_equal(const void *first, const void *second)
{
	const struct hfc_inode *a = first, *b = second;
	return a->parent == b->parent && !strcmp(a->name, b->name);
}

static guint hash_identity(const void *key)
{
	return g_int64_hash(&((const struct hfc_inode_identity *)key)->ino);
}

static gboolean are_identities_equal(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct hfc_inode_identity));
}

/*
 * A reopened root has a new device number. Exchanging it with the first keeps identities, and so
 * inode numbers, constant, even if another filesystem has been given the first.
 */
static uint64_t normalize_device(const struct hfc_fs *fs, dev_t device)
{
	const struct hfc_inode_record *root = &fs->shared_table->inodes[HFC_ROOT_NODE];
	dev_t current_device = fs->origin->root_device;
	if (!root->in_use)
		return device;
	if (device == current_device)
		return root->identity.device;
	return device == root->identity.device ? current_device : device;
}

static struct hfc_inode_identity make_identity(const struct hfc_fs *fs,
					       const struct hfc_attributes *attributes)
{
	const struct stat *status = &attributes->stat;
	return (struct hfc_inode_identity){normalize_device(fs, status->st_dev), status->st_ino,
					   attributes->birth, status->st_mode & S_IFMT};
}

struct hfc_inode_lock *hfc_get_inode_lock(const struct hfc_inode *inode)
{
	return &inode->fs->inodes->inode_locks[inode->id % INODE_LOCK_COUNT];
}

struct hfc_inode *hfc_lock_inode_operations(struct hfc_inode *inode)
{
	struct hfc_inode_lock *lock = hfc_get_inode_lock(inode);
	HFC_LOCKED(&lock->mutex);
	while (inode->is_operation_locked) {
		hfc_will_block();
		pthread_cond_wait(&lock->changed, &lock->mutex);
	}
	inode->is_operation_locked = true;
	return inode;
}

void hfc_unlock_inode_operations(struct hfc_inode **inode)
{
	HFC_INODE_LOCKED(*inode);
	(*inode)->is_operation_locked = false;
	pthread_cond_broadcast(&hfc_get_inode_lock(*inode)->changed);
}

/*
 * The mapping has no state, so every worker agrees on it. It is a bijection within a device, and
 * needs no spare bits, which XFS, overlayfs and FUSE do not leave. An inode collides with one of
 * the N inodes of another device with probability N / 2^64.
 */
uint64_t hfc_map_inode_number(const struct hfc_fs *fs, uint64_t device, uint64_t ino)
{
	if (device == fs->shared_table->inodes[HFC_ROOT_NODE].identity.device)
		return ino;
	return ino ^ XXH3_64bits(&device, sizeof(device));
}

bool hfc_inode_matches(const struct hfc_inode *inode, const struct hfc_attributes *attributes)
{
	struct hfc_inode_identity identity = make_identity(inode->fs, attributes);
	if (inode->fs->origin->stable_ids && inode->id != HFC_ROOT_NODE)
		return are_identities_equal(&identity, &inode->record->identity);
	return identity.type == inode->record->identity.type;
}

static void unindex_name(struct hfc_inode_table *table, struct hfc_inode *inode)
{
	if (inode->record->has_name)
		g_hash_table_remove(table->by_name, inode);
	inode->record->has_name = false;
}

static void unindex_identity(struct hfc_inode_table *table, struct hfc_inode *inode)
{
	if (inode->record->has_identity)
		g_hash_table_remove(table->by_identity, &inode->record->identity);
	inode->record->has_identity = false;
}

/* Any other inode with this name loses it. */
static void index_name(struct hfc_inode_table *table, struct hfc_inode *inode)
{
	struct hfc_inode *old_owner = g_hash_table_lookup(table->by_name, inode);
	if (old_owner)
		unindex_name(table, old_owner);
	g_hash_table_add(table->by_name, inode);
	inode->record->has_name = true;
}

static void index_identity(struct hfc_inode_table *table, struct hfc_inode *inode)
{
	struct hfc_inode *old_owner =
		g_hash_table_lookup(table->by_identity, &inode->record->identity);
	if (old_owner)
		unindex_identity(table, old_owner);
	g_hash_table_insert(table->by_identity, &inode->record->identity, inode);
	inode->record->has_identity = true;
}

static struct hfc_inode *add_reference(struct hfc_inode *inode)
{
	if (inode)
		inode->reference_count++;
	return inode;
}

/* Frees the inode, and then its ancestors, if nothing else references them. */
static void drop_reference(struct hfc_inode_table *table, struct hfc_inode *inode)
{
	while (!--inode->reference_count && !inode->record->lookup_count) {
		struct hfc_inode *parent = inode->parent;
		unindex_name(table, inode);
		unindex_identity(table, inode);
		inode->record->in_use = false;
		hfc_free_slot(&table->slots, inode->id);
		if (inode->content)
			hfc_unref_content(inode->content);
		g_free(inode);
		inode = parent;
	}
}

static void set_parent_and_name(struct hfc_inode_table *table, struct hfc_inode *inode,
				struct hfc_inode *parent, const char *name)
{
	struct hfc_inode *old_parent = inode->parent;
	unindex_name(table, inode);
	inode->parent = add_reference(parent);
	inode->record->parent_id = parent->id;
	hfc_set_record_name(inode->fs->shared_table, inode->id, name);
	inode->name = hfc_get_record_name(inode->fs->shared_table, inode->id);
	index_name(table, inode);
	if (old_parent)
		drop_reference(table, old_parent);
}

static struct hfc_inode *create_inode(struct hfc_fs *fs, const struct hfc_attributes *attributes)
{
	struct hfc_inode *inode = g_new0(struct hfc_inode, 1);
	inode->id = hfc_allocate_slot(&fs->inodes->slots, inode);
	if (!inode->id) {
		g_free(inode);
		return nullptr;
	}
	inode->fs = fs;
	inode->kernel_size.lower_bound = attributes->stat.st_size;
	inode->record = &fs->shared_table->inodes[inode->id];
	/* Clients must not mistake this for an inode of an earlier mount with the same device. */
	uint32_t previous_generation = inode->record->generation;
	*inode->record = (struct hfc_inode_record){
		.generation = previous_generation ? previous_generation + 1 : g_random_int(),
		.parent_id = HFC_ROOT_NODE,
		.identity = make_identity(fs, attributes),
		.has_racy_times = true,
		.stat = attributes->stat,
	};
	inode->record->in_use = true;
	return inode;
}

static struct hfc_inode *search_indexes(struct hfc_inode *parent, const char *name,
					const struct hfc_attributes *attributes)
{
	struct hfc_inode_table *table = parent->fs->inodes;
	if (attributes && parent->fs->origin->stable_ids) {
		struct hfc_inode_identity identity = make_identity(parent->fs, attributes);
		return g_hash_table_lookup(table->by_identity, &identity);
	}
	return g_hash_table_lookup(table->by_name,
				   &(struct hfc_inode){.parent = parent, .name = name});
}

struct hfc_inode *hfc_find_inode(struct hfc_inode *parent, const char *name,
				 const struct hfc_attributes *attributes)
{
	HFC_LOCKED(&parent->fs->inodes->lock);
	return add_reference(search_indexes(parent, name, attributes));
}

/* A rename behind the mount can put a directory below what is still recorded as its descendant. */
static bool is_in_subtree(const struct hfc_inode *inode, const struct hfc_inode *ancestor)
{
	while (inode && inode != ancestor)
		inode = inode->parent;
	return inode;
}

struct hfc_inode *hfc_find_or_create_inode(struct hfc_inode *parent, const char *name,
					   const struct hfc_attributes *attributes)
{
	struct hfc_fs *fs = parent->fs;
	HFC_LOCKED(&fs->inodes->lock);
	struct hfc_inode *inode = search_indexes(parent, name, attributes);
	if (!inode || !hfc_inode_matches(inode, attributes) || is_in_subtree(parent, inode)) {
		inode = create_inode(fs, attributes);
		if (!inode)
			return nullptr;
		if (fs->origin->stable_ids)
			index_identity(fs->inodes, inode);
	}
	inode->record->lookup_count++;
	if (!inode->record->has_name || inode->parent != parent || strcmp(inode->name, name) != 0)
		set_parent_and_name(fs->inodes, inode, parent, name);
	return add_reference(inode);
}

void hfc_move_inode(struct hfc_inode *inode, struct hfc_inode *parent, const char *name)
{
	HFC_LOCKED(&inode->fs->inodes->lock);
	if (is_in_subtree(parent, inode))
		unindex_name(inode->fs->inodes, inode);
	else
		set_parent_and_name(inode->fs->inodes, inode, parent, name);
}

void hfc_detach_inode(struct hfc_inode *inode, bool is_deleted)
{
	HFC_LOCKED(&inode->fs->inodes->lock);
	unindex_name(inode->fs->inodes, inode);
	if (is_deleted)
		unindex_identity(inode->fs->inodes, inode);
}

void hfc_retain_replaced_file(struct hfc_inode *inode, struct hfc_origin_handle *origin_handle)
{
	HFC_LOCKED(&inode->fs->inodes->lock);
	if (inode->record->lookup_count && !inode->replaced_file)
		inode->replaced_file = hfc_ref_origin_handle(origin_handle);
}

struct hfc_origin_handle *hfc_get_replaced_file(struct hfc_inode *inode)
{
	HFC_LOCKED(&inode->fs->inodes->lock);
	return hfc_ref_origin_handle(inode->replaced_file);
}

struct hfc_inode *hfc_get_inode(struct hfc_fs *fs, uint64_t id)
{
	HFC_LOCKED(&fs->inodes->lock);
	return add_reference(hfc_get_slot_object(&fs->inodes->slots, id));
}

struct hfc_inode *hfc_get_parent_inode(struct hfc_inode *inode)
{
	HFC_LOCKED(&inode->fs->inodes->lock);
	return add_reference(inode->parent);
}

struct hfc_inode *hfc_ref_inode(struct hfc_inode *inode)
{
	HFC_LOCKED(&inode->fs->inodes->lock);
	return add_reference(inode);
}

void hfc_unref_inode(struct hfc_inode *inode)
{
	struct hfc_inode_table *table = inode->fs->inodes;
	HFC_LOCKED(&table->lock);
	drop_reference(table, inode);
}

void hfc_fs_forget(struct hfc_fs *fs, uint64_t node_id, uint64_t lookups)
{
	g_autoptr(hfc_origin_handle) replaced_file = nullptr; /* closed after unlocking */
	HFC_LOCKED(&fs->inodes->lock);
	struct hfc_inode *inode = add_reference(hfc_get_slot_object(&fs->inodes->slots, node_id));
	if (!inode)
		return;
	inode->record->lookup_count -= MIN(lookups, inode->record->lookup_count);
	if (!inode->record->lookup_count)
		replaced_file = g_steal_pointer(&inode->replaced_file);
	drop_reference(fs->inodes, inode);
}

uint32_t hfc_count_inodes(struct hfc_fs *fs)
{
	HFC_LOCKED(&fs->inodes->lock);
	return hfc_count_used_slots(&fs->inodes->slots);
}

static char *format_path(struct hfc_inode *inode, const char *child_name, bool requires_names)
{
	HFC_LOCKED(&inode->fs->inodes->lock);
	g_autoptr(GString) path = g_string_new(child_name);
	for (const struct hfc_inode *current = inode; current->parent; current = current->parent) {
		if (requires_names && !current->record->has_name)
			return nullptr;
		if (path->len)
			g_string_prepend_c(path, '/');
		g_string_prepend(path, current->name);
	}
	return g_string_free(g_steal_pointer(&path), false);
}

char *hfc_get_inode_path(struct hfc_inode *inode, const char *name)
{
	return format_path(inode, name, true);
}

char *hfc_get_last_inode_path(struct hfc_inode *inode)
{
	return format_path(inode, nullptr, false);
}

struct hfc_file_identity hfc_get_inode_file_identity(const struct hfc_inode *inode,
						     const char *path)
{
	struct hfc_attributes attributes = {inode->record->stat, inode->record->identity.birth};
	return hfc_make_file_identity(inode->fs, path, &attributes);
}

void hfc_publish_file_entry(struct hfc_inode *inode)
{
	if (!inode->open)
		return;
	/*
	 * A store through a shared mapping reaches only the page cache, so clients must read
	 * through the kernel. It releases the mapping's handle after munmap() and the last
	 * writeback. A write-only descriptor may have taken the number of a client's readable one.
	 */
	bool allows_client_reads = hfc_is_inode_open(inode) && !inode->open->writer_count;
	const struct hfc_content *content = allows_client_reads ? inode->content : nullptr;
	uint64_t content_id = content ? content->id : 0;

	struct hfc_file_table_entry *entry = &inode->fs->file_table[inode->id];
	uint32_t sequence = entry->sequence;
	if (sequence & 1 || entry->content != content_id ||
	    entry->generation != inode->record->generation) {
		entry->sequence = sequence | 1;
		entry->generation = inode->record->generation;
		entry->content = content_id;
		entry->size = content ? content->size : 0;
		entry->sequence = (sequence | 1) + 1;
	}
	entry->valid_until = inode->valid_until - HFC_CLOCK_TICK;
}

struct hfc_content *hfc_swap_inode_content(struct hfc_inode *inode, struct hfc_content *content,
					   bool is_identified)
{
	struct hfc_content *old_content = inode->content;
	/* In this order, because the two may be the same content. */
	if (content && hfc_is_inode_open(inode))
		hfc_open_content(content);
	if (old_content && hfc_is_inode_open(inode))
		hfc_close_content(old_content, false);
	if (content)
		content->file_table_slot = inode->id;
	inode->content = content;
	inode->is_identified = is_identified;
	hfc_publish_file_entry(inode);
	return old_content;
}

static void recover_inodes(struct hfc_fs *fs)
{
	struct hfc_inode_table *table = fs->inodes;
	struct hfc_shared_inode_table *shared_table = fs->shared_table;
	for (uint32_t id = HFC_ROOT_NODE; id < shared_table->inode_slot_count; id++) {
		if (!shared_table->inodes[id].in_use)
			continue;
		struct hfc_inode *inode = g_new0(struct hfc_inode, 1);
		table->slots.objects->pdata[id] = inode;
		inode->fs = fs;
		inode->id = id;
		inode->record = &shared_table->inodes[id];
		inode->name = hfc_get_record_name(shared_table, id);
		inode->kernel_size.estimate = -1;
		inode->reported_size = inode->record->stat.st_size;
		inode->reported_mtime = hfc_get_file_version(&inode->record->stat).mtime;
	}
	hfc_find_free_slots(&table->slots);

	for (uint32_t id = HFC_ROOT_NODE + 1; id < shared_table->inode_slot_count; id++) {
		struct hfc_inode *inode = hfc_get_slot_object(&table->slots, id);
		if (!inode)
			continue;
		/* A parent is freed only after its last child, so it exists. */
		inode->parent =
			add_reference(hfc_get_slot_object(&table->slots, inode->record->parent_id));
		if (inode->record->has_name)
			index_name(table, inode);
		if (inode->record->has_identity)
			index_identity(table, inode);
	}
}

void hfc_open_inode_table(struct hfc_fs *fs, const struct hfc_attributes *root_attributes)
{
	struct hfc_inode_table *table = fs->inodes = g_new0(struct hfc_inode_table, 1);
	pthread_mutex_init(&table->lock, nullptr);
	for (size_t i = 0; i < INODE_LOCK_COUNT; i++) {
		pthread_mutex_init(&table->inode_locks[i].mutex, nullptr);
		pthread_cond_init(&table->inode_locks[i].changed, nullptr);
	}
	table->by_name = g_hash_table_new(hash_name, are_names_equal);
	table->by_identity = g_hash_table_new(hash_identity, are_identities_equal);
	hfc_init_slot_allocator(&table->slots, &fs->shared_table->inode_slot_count, HFC_MAX_INODES);

	recover_inodes(fs);
	/* The root has a permanent reference, whatever the kernel forgets. */
	add_reference(root_attributes ? create_inode(fs, root_attributes)
				      : hfc_get_slot_object(&table->slots, HFC_ROOT_NODE));
}
