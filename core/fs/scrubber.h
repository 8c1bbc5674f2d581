/*
 * Compares cached blocks with their files in the background, on filesystems where an edit can leave
 * all metadata unchanged. That bounds the time for which old bytes are served.
 */
#pragma once

#include "core/fs/state.h"

/* One pass over the files that are due, within `verify_rate`. It may take hours. */
void hfc_scrub_cached_files(struct hfc_fs *fs);
