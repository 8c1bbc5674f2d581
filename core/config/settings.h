/* The value of every option, grouped into the settings structs of the modules that use them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "core/admission/settings.h"
#include "core/base/log.h"
#include "core/base/trust.h"
#include "core/cache/cache.h"
#include "core/origin/origin.h"
#include "core/policy/settings.h"

/* A field for each row of options.def. Unset strings are NULL, paths absolute, times in ns. */
struct hfc_config {
	char *origin, *mountpoint; /* both are null for `hfcache serve` */
	char *socket;
	char *config_file, *hbase_site;
	bool foreground;

	struct hfc_cache_settings cache;
	struct hfc_policy defaults;
	struct hfc_admission_settings admission;
	uint64_t read_ahead;  /* the most that one sequential reader is fetched ahead */
	uint64_t verify_rate; /* in bytes per second */
	bool direct_io;
	int64_t attr_timeout;
	int64_t sweep_interval; /* how often cached files are checked for deletion */
	int64_t hang_timeout;	/* a worker silent for this long is replaced */

	bool read_only, read_write;
	bool no_exec;
	bool allow_other;
	bool lend_device;
	struct hfc_trusted_groups groups;
	char *state_dir;

	struct hfc_hdfs_settings hdfs;

	char *http;
	bool http_public_names;
	char *log_file;
	enum hfc_log_level log_level;
	int64_t slow_read;
};
