/* Open files, known by id, and where their blocks are. Any thread may call. */
#pragma once

#include "core/origin/hdfs/webhdfs.h"

#define HFC_HDFS_BY_OPEN(why) "WebHDFS OPEN: " why

/* One version of a file, as located at one time. Shared by count, and never changed. */
struct hfc_hdfs_layout {
	uint64_t length;
	const char *detour; /* why this file cannot be read directly, or NULL */
	struct hfc_hdfs_blocks blocks;
};

struct hfc_hdfs_files;
struct hfc_hdfs_file;

/* `web` must outlive it. */
struct hfc_hdfs_files *hfc_hdfs_files_new(struct hfc_webhdfs *web, bool use_hostnames);
void hfc_hdfs_files_free(struct hfc_hdfs_files *files);

/* All who hold one id share one file. Neither call does I/O. */
struct hfc_hdfs_file *hfc_hdfs_file_hold(struct hfc_hdfs_files *files, uint64_t id);
void hfc_hdfs_file_release(struct hfc_hdfs_file *file);
uint64_t hfc_hdfs_file_id(const struct hfc_hdfs_file *file);

/* Call with every status that is handed out, so that reads of that file keep up with it. */
void hfc_hdfs_files_observe(struct hfc_hdfs_files *files, const struct hfc_hdfs_status *status);

/* Finds the blocks of a file whose status was just fetched, and whether it is being written. */
int hfc_hdfs_file_locate(struct hfc_hdfs_file *file, const struct hfc_hdfs_status *status,
			 struct hfc_hdfs_effort *effort, _Atomic bool *growing);

/* That of its blocks, as last located; 0 if they never were. */
uint64_t hfc_hdfs_file_edition(struct hfc_hdfs_file *file);

/* Gives a layout; or if `*layout` is one that has failed, a newer one where that can be had. */
int hfc_hdfs_file_next_layout(struct hfc_hdfs_file *file, struct hfc_hdfs_effort *effort,
			      struct hfc_hdfs_layout **layout);
void hfc_hdfs_layout_drop(struct hfc_hdfs_layout **layout);
