/* Directory listings, page by page. Any thread may call. */
#pragma once

#include "core/origin/hdfs/webhdfs.h"

/* Nonzero stops the walk. */
typedef int hfc_hdfs_visitor(void *context, const struct hfc_hdfs_status *status);

/* Each page has the whole time limit, so this begins `effort` itself. */
int hfc_hdfs_list(struct hfc_webhdfs *web, const char *path, hfc_hdfs_visitor *visit, void *context,
		  struct hfc_hdfs_effort *effort);
