#include "core/fs/background_tasks.h"

#include "core/catalog/content_policy.h"
#include "core/fetch/prefetch.h"
#include "core/fs/client_fetch.h"
#include "core/fs/device_table.h"
#include "core/fs/handles.h"
#include "core/fs/page_cache.h"
#include "core/fs/revalidation.h"
#include "core/fs/scrubber.h"
#include "core/fs/stale_file_scan.h"
#include "core/fs/timestamps.h"
#include "core/fs/verification.h"

static constexpr int64_t POLL_INTERVAL = 100 * HFC_MILLISECOND;
static constexpr int64_t POLICY_INTERVAL = HFC_SECOND;
static constexpr int64_t IDLE_CLOSE_DELAY = 200 * HFC_MILLISECOND;
/* A fingerprint takes up to four reads, and a remote origin gets at most 50 a second. */
static constexpr int64_t DELAY_PER_FINGERPRINT = 80 * HFC_MILLISECOND;
/* After this, verification continues on the other filesystems. */
static constexpr int64_t VERIFICATION_TIMEOUT = HFC_SECOND;

enum {
	IDLE_TIME_PER_CPU_TIME = 20,
};

/* Runs `task` every `interval`, or less often so that it takes about a twentieth of a CPU. */
static void repeat_task(struct hfc_fs *fs, void (*task)(struct hfc_fs *), int64_t interval)
{
	int64_t cpu_time;
	do {
		cpu_time = -hfc_clock(CLOCK_THREAD_CPUTIME_ID);
		task(fs);
		cpu_time += hfc_clock(CLOCK_THREAD_CPUTIME_ID);
	} while (hfc_sleep_unless_stopping(fs, MAX(interval, IDLE_TIME_PER_CPU_TIME * cpu_time)));
}

/* Mapped pages and preloaded readers send no requests that would trigger a revalidation. */
static void refresh_open_file(struct hfc_inode *inode)
{
	struct hfc_fs *fs = inode->fs;
	bool is_due;
	{
		HFC_INODE_LOCKED(inode);
		if (!inode->open || !inode->open->reader_count)
			return;
		for (GList *link = inode->open->handles.head;
		     link && fs->fetcher.read_ahead_stream_count; link = link->next)
			hfc_trim_read_stream(&((struct hfc_handle *)link->data)->stream);
		if (fs->origin->immutable || inode->open->is_writing)
			return;
		is_due = inode->valid_until - hfc_now() < fs->settings.attr_timeout / 2;
	}
	if (is_due)
		hfc_poll_open_inode(inode);
	hfc_drop_stale_pages(inode);
}

static void expire_closed_file(struct hfc_inode *inode)
{
	{
		HFC_INODE_LOCKED(inode);
		if (!inode->open || inode->open->handles.length ||
		    hfc_now() - inode->open->closed_at < IDLE_CLOSE_DELAY)
			return;
	}
	hfc_deactivate_idle_inode(inode);
}

static void poll_active_inodes(struct hfc_fs *fs)
{
	hfc_expire_client_files(fs);
	g_autoptr(GPtrArray) inodes = hfc_list_active_inodes(fs);
	for (guint i = 0; i < inodes->len && !fs->is_stopping; i++) {
		refresh_open_file(inodes->pdata[i]);
		expire_closed_file(inodes->pdata[i]);
	}
	g_autoptr(GPtrArray) evicted_contents = hfc_evict_closed_contents(fs->catalog);
	for (guint i = 0; i < evicted_contents->len && !fs->is_stopping; i++)
		hfc_fs_drop_content_pages(fs, evicted_contents->pdata[i]);
}

static void run_polling_loop(void *fs)
{
	repeat_task(fs, poll_active_inodes, POLL_INTERVAL);
}

/* Returns false unless the file is an open HFile whose verification is due. */
static bool is_verification_due(struct hfc_inode *inode, bool *is_in_ram)
{
	const struct hfc_fs_settings *settings = &inode->fs->settings;
	HFC_INODE_LOCKED(inode);
	if (!hfc_is_inode_open(inode) || !inode->open->reader_count || !inode->content)
		return false;
	auto reliability = hfc_classify_timestamps(inode->fs, &inode->record->stat);
	*is_in_ram = reliability == HFC_TIMESTAMPS_OMIT_STORES;
	int64_t interval = MAX(settings->attr_timeout, *is_in_ram ? 0 : settings->sweep_interval);
	return reliability != HFC_TIMESTAMPS_RELIABLE &&
	       hfc_now() > inode->open->verified_at + interval;
}

static void run_verification_task(void *argument)
{
	g_autoptr(hfc_inode) inode = argument;
	g_autoptr(hfc_origin_handle) origin_handle = hfc_get_origin_handle(inode);
	if (origin_handle)
		hfc_verify_open_file(inode, origin_handle, false);
	hfc_drop_stale_pages(inode);
}

static void verify_open_files(struct hfc_fs *fs)
{
	g_autoptr(GPtrArray) inodes = hfc_list_active_inodes(fs);
	for (guint i = 0; i < inodes->len; i++) {
		struct hfc_inode *inode = inodes->pdata[i];
		bool is_in_ram;
		if (!is_verification_due(inode, &is_in_ram))
			continue;
		struct hfc_remote_device *device = hfc_get_open_file_device(inode);
		if (device && !hfc_pool_drain(device->verification_pool, 0))
			continue;
		if (!hfc_sleep_unless_stopping(fs, is_in_ram ? 0 : DELAY_PER_FINGERPRINT))
			return;
		if (!device) {
			run_verification_task(hfc_ref_inode(inode));
			continue;
		}
		hfc_pool_submit(device->verification_pool, run_verification_task,
				hfc_ref_inode(inode));
		hfc_pool_drain(device->verification_pool, hfc_now() + VERIFICATION_TIMEOUT);
	}
}

static void run_verification_loop(void *argument)
{
	struct hfc_fs *fs = argument;
	if (!fs->origin->immutable)
		repeat_task(fs, verify_open_files,
			    MAX(fs->settings.attr_timeout / 2, POLL_INTERVAL));
}

static void resume_prefetches(struct hfc_fs *fs)
{
	g_autoptr(GPtrArray) paths = hfc_take_resumable_paths(&fs->fetcher, fs->catalog);
	for (guint i = 0; i < paths->len && !fs->is_stopping; i++)
		hfc_fs_start_prefetch(fs, paths->pdata[i]);
}

static void run_policy_loop(void *argument)
{
	struct hfc_fs *fs = argument;
	for (uint64_t round = 1; hfc_sleep_unless_stopping(fs, POLICY_INTERVAL); round++) {
		/* The contents from the journal have no policy yet. */
		if (round == 1)
			hfc_apply_subtree_policy(fs->catalog, "");
		hfc_refresh_content_policies(fs->catalog);
		hfc_drop_uncacheable_pages(fs);
		resume_prefetches(fs);
	}
}

static void run_scan_loop(void *argument)
{
	struct hfc_fs *fs = argument;
	int64_t interval = MAX(fs->settings.sweep_interval, POLL_INTERVAL);
	if (hfc_sleep_unless_stopping(fs, MIN(interval, HFC_SECOND)))
		repeat_task(fs, hfc_scan_for_stale_files, interval);
}

static void run_scrub_loop(void *argument)
{
	struct hfc_fs *fs = argument;
	int64_t interval = MAX(fs->settings.sweep_interval, POLL_INTERVAL);
	if (!fs->origin->immutable && fs->settings.verify_rate &&
	    hfc_sleep_unless_stopping(fs, interval))
		repeat_task(fs, hfc_scrub_cached_files, interval);
}

void hfc_start_background_tasks(struct hfc_fs *fs)
{
	static void (*const loops[])(void *) = {run_polling_loop, run_policy_loop, run_scan_loop,
						run_verification_loop, run_scrub_loop};
	fs->background_pool = hfc_pool_new("hfc-background", G_N_ELEMENTS(loops));
	for (size_t i = 0; i < G_N_ELEMENTS(loops); i++)
		hfc_pool_submit(fs->background_pool, loops[i], fs);
}
