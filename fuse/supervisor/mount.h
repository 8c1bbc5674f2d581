/* Everything that the supervisor does for the mount, as opposed to the cache and its workers. */
#pragma once

#include "core/config/config.h"
#include "fuse/kernel/connection.h"
#include "fuse/supervisor/retained_descriptors.h"

struct hfc_supervised_mount {
	char *origin, *mountpoint; /* with symlinks resolved */
	bool trusted_only, has_removed_dead_mount;
	struct hfc_fuse_connection connection;
};

/*
 * Validates the paths in `config` and `program_path`, and stores a directory origin in
 * `descriptors`. That must precede the mount, which may cover the origin.
 */
[[nodiscard]] int hfc_prepare_mount(struct hfc_supervised_mount *mount,
				    const struct hfc_config *config, const char *program_path,
				    struct hfc_retained_descriptors *descriptors,
				    struct hfc_error *error);

/* Mounts. Call when the first worker has opened the origin, and reported `single_user`. */
[[nodiscard]] int hfc_attach_mount(struct hfc_supervised_mount *mount,
				   const struct hfc_config *config, bool single_user,
				   struct hfc_error *error);

/*
 * Call after a failed start. If that removed a dead mount, puts another in its place, so that
 * programs still get ENOTCONN instead of the directory beneath it.
 */
void hfc_restore_dead_mount(const struct hfc_supervised_mount *mount,
			    const struct hfc_config *config);
