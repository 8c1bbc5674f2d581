/* HDFS names its owners, and the names need not exist here. Any thread may call. */
#pragma once

#include <sys/types.h>

/* Both give the id of `nobody` for a name that this machine lacks. Answers are kept. */
uid_t hfc_hdfs_user_id(const char *name);
gid_t hfc_hdfs_group_id(const char *name);
