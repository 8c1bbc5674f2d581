#include "core/fs/page_cache.h"

#include "core/catalog/content_policy.h"

/* A policy may be applied while a read is served, so the pages are dropped later. */
static void queue_page_drop(void *context, const struct hfc_content *content)
{
	struct hfc_fs *fs = context;
	uint32_t inode_id = content->file_table_slot;
	if (inode_id)
		g_async_queue_push(fs->pending_page_drops, GUINT_TO_POINTER(inode_id));
}

void hfc_init_page_cache_control(struct hfc_fs *fs)
{
	fs->pending_page_drops = g_async_queue_new();
	hfc_set_caching_disabled_listener(fs->catalog, queue_page_drop, fs);
}

/* The kernel may have forgotten the inode, and its id may have been reused. */
static bool has_uncacheable_content(struct hfc_inode *inode)
{
	HFC_INODE_LOCKED(inode);
	return inode->content && !inode->content->settings[HFC_BLOCKCACHE];
}

void hfc_drop_uncacheable_pages(struct hfc_fs *fs)
{
	for (void *id; !fs->is_stopping && (id = g_async_queue_try_pop(fs->pending_page_drops));) {
		g_autoptr(hfc_inode) inode = hfc_get_inode(fs, GPOINTER_TO_UINT(id));
		if (inode && has_uncacheable_content(inode))
			fs->drop_pages(inode->id);
	}
}

void hfc_drop_stale_pages(struct hfc_inode *inode)
{
	uint64_t data_generation;
	{
		HFC_INODE_LOCKED(inode);
		if (!inode->record->has_stale_pages || !inode->open || !inode->open->reader_count)
			return;
		data_generation = inode->data_generation;
	}
	hfc_will_block();
	inode->fs->drop_pages(inode->id);

	HFC_INODE_LOCKED(inode);
	if (inode->data_generation == data_generation)
		inode->record->has_stale_pages = false;
}

void hfc_evict_file(struct hfc_inode *inode, struct hfc_content *content)
{
	hfc_will_block();
	hfc_cache_drop(inode->fs->cache, content->id);
	content->is_prefetched = false;
	inode->fs->drop_pages(inode->id);
	hfc_cache_persist_removals(inode->fs->cache);
}

struct hfc_inode *hfc_get_content_inode(struct hfc_fs *fs, const struct hfc_content *content)
{
	g_autoptr(hfc_inode) inode = hfc_get_inode(fs, content->file_table_slot);
	if (!inode)
		return nullptr;
	HFC_INODE_LOCKED(inode);
	return inode->content == content ? g_steal_pointer(&inode) : nullptr;
}

void hfc_fs_drop_content_pages(struct hfc_fs *fs, const struct hfc_content *content)
{
	g_autoptr(hfc_inode) inode = hfc_get_content_inode(fs, content);
	if (inode)
		fs->drop_pages(inode->id);
}
