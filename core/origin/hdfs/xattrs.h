/* The user.* xattrs of HDFS. As the system calls: with no room, both return the length needed. */
#pragma once

#include "core/origin/hdfs/webhdfs.h"

ssize_t hfc_hdfs_getxattr(struct hfc_webhdfs *web, const char *path, const char *name, void *value,
			  size_t room, struct hfc_hdfs_effort *effort);
ssize_t hfc_hdfs_listxattr(struct hfc_webhdfs *web, const char *path, char *names, size_t room,
			   struct hfc_hdfs_effort *effort);
