/*
 * Invalidates files in the kernel's page cache. The kernel waits for the file's running reads, so
 * never call these while serving one.
 */
#pragma once

#include "core/fs/inode.h"

/* Subscribes to the catalog's policy changes. */
void hfc_init_page_cache_control(struct hfc_fs *fs);

/* Drops the pages of an open file if they are stale. A closed file loses them at its next open. */
void hfc_drop_stale_pages(struct hfc_inode *inode);

/* Drops the pages of the files for which BLOCKCACHE has been turned off since the last call. */
void hfc_drop_uncacheable_pages(struct hfc_fs *fs);

/* Drops the file's cached blocks and its pages. */
void hfc_evict_file(struct hfc_inode *inode, struct hfc_content *content);

/* Returns a reference to the inode whose pages hold `content`, or nullptr. */
struct hfc_inode *hfc_get_content_inode(struct hfc_fs *fs, const struct hfc_content *content);
