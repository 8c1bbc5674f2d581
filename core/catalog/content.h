/* A content: one immutable sequence of bytes, under the id by which the cache knows it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "core/cache/cache.h"
#include "core/catalog/family_counters.h"
#include "core/catalog/file_identity.h"
#include "core/catalog/path_tree.h"
#include "core/hfile/locator.h"
#include "core/policy/settings.h"

struct hfc_content {
	struct hfc_catalog *catalog;
	struct hfc_cache *cache;
	uint64_t id, size;
	_Atomic int reference_count;
	_Atomic bool is_retired;   /* no file has these bytes any more */
	_Atomic bool is_dead;	   /* see hfc_mark_content_dead() */
	_Atomic bool is_decrypted; /* these bytes are the plaintext of an encrypted file */
	_Atomic uint64_t device;   /* see struct hfc_file_registration */

	_Atomic int open_count;		/* see hfc_open_content() */
	_Atomic int64_t last_closed_at; /* by hfc_now(); 0 until this worker has closed it */

	/* Maintained by the front ends. */
	_Atomic bool is_prefetched;	    /* cleared when BLOCKCACHE is turned off */
	_Atomic bool is_prefetch_paused;    /* for lack of space */
	_Atomic uint32_t file_table_slot;   /* of the last file that had this content, or 0 */
	_Atomic uint64_t verified_version;  /* a writer's, that matched the fingerprint; or 0 */
	_Atomic int64_t next_comparison_at; /* of the cached blocks with the file's */
	int64_t scrubbed_at;		    /* used only by core/fs/scrubber.c */

	_Atomic int64_t flushed_at; /* by hfc_now(), if this worker saw a flush write it; or 0 */

	struct hfc_wait_budget write_wait_budget; /* used only by the file's writer */

	/* Constant once `has_trailer` is set. */
	_Atomic bool has_trailer;
	struct hfc_trailer trailer;
	struct hfc_locator *locator;

	/* The policy of its directory, as last applied. `family` is nullptr until then. */
	_Atomic uint8_t settings[HFC_SETTING_COUNT];
	_Atomic int64_t hot_age_millis;
	_Atomic(struct hfc_family_counters *) family;
	_Atomic bool is_cold; /* its newest cell is older than the policy's hot age */

	/* The rest is private to core/catalog. These are written under the catalog's lock. */
	struct hfc_file_identity identity;
	bool is_registered; /* it can be found by its file key */
	struct hfc_path_entry path;
	_Atomic uint64_t path_generation; /* from 1; a directory rename does not change it */
	_Atomic bool is_archived;

	/* These are written under the catalog's `open_lock`. */
	GList open_link;     /* in `open_contents`, while `open_count` is positive */
	GList eviction_link; /* in `closed_contents`, while its data is not nullptr */
	int64_t closed_at;
	_Atomic bool is_demoted_on_close;

	pthread_mutex_t lock; /* these are written under it, as are `settings` and `trailer` */
	_Atomic uint64_t policy_path_generation, policy_epoch; /* of the applied policy */
	bool has_applied_tier; /* the cache has been told of `is_cold` */
	bool has_file_info;
	struct hfc_file_info file_info;
};

static inline bool hfc_should_prefetch_content(const struct hfc_content *content)
{
	return content->settings[HFC_PREFETCH_BLOCKS_ON_OPEN] && !content->is_cold;
}
