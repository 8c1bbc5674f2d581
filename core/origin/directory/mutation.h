/*
 * The operations that modify a directory origin. A daemon that is root performs each with its
 * caller's credentials, so that the origin itself enforces permissions, ownership and quotas.
 */
#pragma once

#include "core/origin/directory/path_resolution.h"

/* As hfc_open_beneath_root(), with the credentials and umask of `caller`. */
int hfc_open_as_caller(struct hfc_directory_origin *directory, const struct hfc_caller *caller,
		       const char *path, int flags, mode_t mode);

/* The members of struct hfc_origin_ops with the same names. */
ssize_t hfc_directory_write(struct hfc_origin *origin, const struct hfc_caller *caller,
			    struct hfc_origin_file *file, const void *bytes, size_t length,
			    uint64_t offset);
ssize_t hfc_directory_append(struct hfc_origin *origin, const struct hfc_caller *caller,
			     struct hfc_origin_file *file, const void *bytes, size_t length,
			     uint64_t *offset);
off_t hfc_directory_get_size(struct hfc_origin *origin, struct hfc_origin_file *file);
int hfc_directory_allocate(struct hfc_origin *origin, const struct hfc_caller *caller,
			   struct hfc_origin_file *file, int mode, off_t offset, off_t length);
int hfc_directory_change(struct hfc_origin *origin, const struct hfc_caller *caller,
			 const char *path, struct hfc_origin_file *file,
			 const struct hfc_change *change);
int hfc_directory_make(struct hfc_origin *origin, const struct hfc_caller *caller, const char *path,
		       mode_t mode, dev_t device, const char *target);
int hfc_directory_remove(struct hfc_origin *origin, const struct hfc_caller *caller,
			 const char *path, bool is_directory);
int hfc_directory_rename(struct hfc_origin *origin, const struct hfc_caller *caller,
			 const char *from, const char *to, unsigned flags);
int hfc_directory_link(struct hfc_origin *origin, const struct hfc_caller *caller, const char *from,
		       const char *to);
int hfc_directory_setxattr(struct hfc_origin *origin, const struct hfc_caller *caller,
			   const char *path, struct hfc_origin_file *file, const char *name,
			   const void *value, size_t length, int flags);
