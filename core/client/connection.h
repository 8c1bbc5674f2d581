/*
 * The daemons that this process uses, each with its shared memory and device descriptors. A
 * connection attaches on first use, and again after the daemon abandons its memory. It holds no
 * socket. Every function is lock-free, async-signal-safe and preserves errno.
 */
#pragma once

#include "core/client/device_descriptors.h"
#include "core/client/shared_mapping.h"

struct hfc_connection {
	const struct hfc_shared_mapping *_Atomic mapping;
	_Atomic int64_t next_attach_time;
	struct hfc_endpoint endpoint;
	struct hfc_device_descriptors device;
	struct hfc_connection *next;
};

/*
 * Returns the connection for `endpoint->instance_id`, which is never freed, or nullptr if there is
 * no memory. It does not contact the daemon.
 */
struct hfc_connection *hfc_get_connection(const struct hfc_endpoint *endpoint);

/* The slow path of hfc_get_shared_mapping(). */
const struct hfc_shared_mapping *hfc_attach_connection(struct hfc_connection *connection,
						       int64_t now);

/*
 * Returns nullptr while the memory is unavailable. `now` is from hfc_now_coarse(). One caller at a
 * time blocks in hfc_map_shared_memory(); after a failure, none does for a second, or for a minute
 * if the failure is likely to persist.
 */
static inline const struct hfc_shared_mapping *
hfc_get_shared_mapping(struct hfc_connection *connection, int64_t now)
{
	const struct hfc_shared_mapping *mapping = connection->mapping;
	if (mapping && !hfc_view_is_abandoned(&mapping->view))
		return mapping;
	return hfc_attach_connection(connection, now);
}

/*
 * Call after a change of credentials. Releases the memory and cache files of each daemon, unless
 * the real or saved user id is root or that daemon's, so that the process can still obtain them.
 */
void hfc_detach_untrusted_connections();

/* Releases the memory and cache files that daemons have abandoned, so the kernel can free them. */
void hfc_release_abandoned_mappings();
