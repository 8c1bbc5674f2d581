/* Tracks which contents are open or dead, and evicts or demotes their blocks when that changes. */
#include "core/catalog/catalog.h"
#include "core/catalog/content_table.h"

/* HBase opens and closes a file several times before it keeps it open. */
static constexpr int64_t EVICT_ON_CLOSE_DELAY = 2 * HFC_SECOND;

/* `is_replaced` is as in hfc_curve_remove_content(). */
static void demote_content(struct hfc_content *content, bool is_replaced)
{
	hfc_cache_demote(content->cache, content->id);
	if (content->catalog->curve)
		hfc_curve_remove_content(content->catalog->curve, content->id, is_replaced);
}

static void demote_archived_content(void *argument)
{
	g_autoptr(hfc_content) content = argument;
	if (content->is_dead)
		demote_content(content, true);
}

static void demote_closed_content(void *argument)
{
	g_autoptr(hfc_content) content = argument;
	if (content->is_dead)
		demote_content(content, false);
}

/* A demotion takes time in proportion to the content's entries, so it cannot run under a lock. */
static void queue_demotion(struct hfc_content *content, void (*task)(void *content))
{
	if (hfc_try_ref_content(content))
		hfc_pool_submit(content->catalog->demotion_thread, task, content);
}

/*
 * Only the readers that a file has when it dies cause a second demotion. A later reader, such as a
 * snapshot scan, has a use for the file.
 */
static void set_dead(struct hfc_content *content, bool is_dead)
{
	HFC_LOCKED(&content->catalog->open_lock);
	content->is_dead = is_dead;
	content->is_demoted_on_close = is_dead && content->open_count;
}

void hfc_mark_content_dead(struct hfc_content *content)
{
	set_dead(content, true);
	demote_content(content, true);
}

void hfc_set_content_archived(struct hfc_content *content, bool is_archived)
{
	if (content->is_archived == is_archived)
		return;
	content->is_archived = is_archived;
	set_dead(content, is_archived);
	if (is_archived)
		queue_demotion(content, demote_archived_content);
}

void hfc_open_content(struct hfc_content *content)
{
	HFC_LOCKED(&content->catalog->open_lock);
	if (content->open_count++)
		return;
	content->open_link.data = content;
	g_queue_push_tail_link(&content->catalog->open_contents, &content->open_link);
}

/* Needs `open_lock`. Restarts the delay of a content that is queued already. */
static void queue_eviction(struct hfc_content *content)
{
	GQueue *queue = &content->catalog->closed_contents;
	if (content->eviction_link.data)
		g_queue_unlink(queue, &content->eviction_link);
	else
		content->eviction_link.data = hfc_ref_content(content);
	content->closed_at = hfc_now();
	g_queue_push_tail_link(queue, &content->eviction_link);
}

void hfc_close_content(struct hfc_content *content, bool was_read)
{
	{
		HFC_LOCKED(&content->catalog->open_lock);
		if (was_read && content->settings[HFC_EVICT_BLOCKS_ON_CLOSE])
			queue_eviction(content);
		content->last_closed_at = hfc_now();
		if (--content->open_count)
			return;
		g_queue_unlink(&content->catalog->open_contents, &content->open_link);
		if (!atomic_exchange(&content->is_demoted_on_close, false))
			return;
	}
	queue_demotion(content, demote_closed_content);
}

GPtrArray *hfc_list_open_contents(struct hfc_catalog *catalog)
{
	GPtrArray *contents = g_ptr_array_new_with_free_func((GDestroyNotify)hfc_unref_content);
	HFC_LOCKED(&catalog->open_lock);
	for (GList *link = catalog->open_contents.head; link; link = link->next)
		if (hfc_try_ref_content(link->data))
			g_ptr_array_add(contents, link->data);
	return contents;
}

/* Returns a reference to a content whose delay had ended at `time`, or nullptr. */
static struct hfc_content *pop_closed_content(struct hfc_catalog *catalog, int64_t time)
{
	HFC_LOCKED(&catalog->open_lock);
	for (struct hfc_content *content;
	     (content = g_queue_peek_head(&catalog->closed_contents)) &&
	     content->closed_at + EVICT_ON_CLOSE_DELAY <= time;) {
		if (!content->open_count) {
			g_queue_unlink(&catalog->closed_contents, &content->eviction_link);
			return g_steal_pointer(&content->eviction_link.data);
		}
		/* It may be open for a command, whose close would not queue it again. */
		queue_eviction(content);
	}
	return nullptr;
}

GPtrArray *hfc_evict_closed_contents(struct hfc_catalog *catalog)
{
	GPtrArray *contents = g_ptr_array_new_with_free_func((GDestroyNotify)hfc_unref_content);
	int64_t time = hfc_now();
	for (struct hfc_content *content; (content = pop_closed_content(catalog, time));) {
		if (!content->settings[HFC_EVICT_BLOCKS_ON_CLOSE]) {
			hfc_unref_content(content);
			continue;
		}
		hfc_cache_drop(content->cache, content->id);
		content->is_prefetched = false;
		g_ptr_array_add(contents, content);
	}
	return contents;
}
