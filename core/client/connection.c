#include "core/client/connection.h"

#include <pthread.h>

#include "core/base/clock.h"
#include "core/client/runtime.h"

constexpr int64_t RETRY_INTERVAL = HFC_SECOND;
constexpr int64_t PERSISTENT_FAILURE_RETRY_INTERVAL = 60 * HFC_SECOND;

static struct hfc_connection *_Atomic connections;
static _Atomic unsigned credentials_generation;

struct hfc_connection *hfc_get_connection(const struct hfc_endpoint *endpoint)
{
	HFC_PRESERVE_ERRNO;
	for (;;) {
		struct hfc_connection *head = connections;
		for (auto existing = head; existing; existing = existing->next)
			if (existing->endpoint.instance_id == endpoint->instance_id)
				return existing;

		struct hfc_connection *connection = hfc_allocate_pages(sizeof(*connection));
		if (!connection)
			return nullptr;
		connection->endpoint = *endpoint;
		connection->next = head;
		if (atomic_compare_exchange_strong(&connections, &head, connection))
			return connection;
		munmap(connection, sizeof(*connection));
	}
}

static void release_mapping_if_abandoned(struct hfc_connection *connection)
{
	const struct hfc_shared_mapping *mapping = connection->mapping;
	if (mapping && hfc_view_is_abandoned(&mapping->view) &&
	    atomic_compare_exchange_strong(&connection->mapping, &mapping, nullptr)) {
		hfc_release_shared_memory(mapping);
		hfc_invalidate_device_descriptors(&connection->device);
	}
}

void hfc_release_abandoned_mappings()
{
	HFC_PRESERVE_ERRNO;
	for (struct hfc_connection *entry = connections; entry; entry = entry->next)
		release_mapping_if_abandoned(entry);
}

static void release_mapping(struct hfc_connection *connection)
{
	const struct hfc_shared_mapping *mapping = atomic_exchange(&connection->mapping, nullptr);
	if (mapping)
		hfc_release_shared_memory(mapping);
}

void hfc_detach_untrusted_connections()
{
	HFC_PRESERVE_ERRNO;
	HFC_DEFER_CANCELLATION;
	uid_t real = -1, effective, saved = -1;
	getresuid(&real, &effective, &saved);
	if (!real || !saved)
		return;
	credentials_generation++;
	for (struct hfc_connection *entry = connections; entry; entry = entry->next) {
		if (real == entry->endpoint.uid || saved == entry->endpoint.uid)
			continue;
		release_mapping(entry);
		/* Other threads may be requesting the descriptors, or reading from them. */
		int64_t deadline = hfc_now() + RETRY_INTERVAL;
		hfc_invalidate_device_descriptors(&entry->device);
		while (entry->device.state && hfc_now() < deadline) {
			hfc_sleep(HFC_MILLISECOND);
			hfc_invalidate_device_descriptors(&entry->device);
		}
	}
}

static int create_mapping(struct hfc_connection *connection)
{
	struct hfc_shared_mapping *mapping = hfc_allocate_pages(sizeof(*mapping));
	if (!mapping)
		return -ENOMEM;
	unsigned generation = credentials_generation;
	int err = hfc_map_shared_memory(&connection->endpoint, mapping);
	if (err) {
		munmap(mapping, sizeof(*mapping));
		return err;
	}
	/* Another thread has attached too if this one was delayed for over RETRY_INTERVAL. */
	const struct hfc_shared_mapping *replaced = atomic_exchange(&connection->mapping, mapping);
	if (replaced)
		hfc_release_shared_memory(replaced);
	if (generation != credentials_generation)
		release_mapping(connection);
	return 0;
}

const struct hfc_shared_mapping *hfc_attach_connection(struct hfc_connection *connection,
						       int64_t now)
{
	HFC_PRESERVE_ERRNO;
	release_mapping_if_abandoned(connection);

	/* Advancing the time excludes other threads, and unlike a lock it expires after fork(). */
	int64_t due_time = connection->next_attach_time;
	if (now < due_time || !atomic_compare_exchange_strong(&connection->next_attach_time,
							      &due_time, now + RETRY_INTERVAL))
		return nullptr;

	int err = connection->mapping ? 0 : create_mapping(connection);
	bool is_persistent = err == -EACCES || err == -ENOMEM || err == -EPROTO;
	int64_t delay = is_persistent ? PERSISTENT_FAILURE_RETRY_INTERVAL : RETRY_INTERVAL;
	connection->next_attach_time = err ? hfc_now_coarse() + delay : now;
	return connection->mapping;
}

static void reset_connections_in_child()
{
	HFC_PRESERVE_ERRNO;
	for (struct hfc_connection *entry = connections; entry; entry = entry->next)
		hfc_reset_device_references(&entry->device);
}

[[gnu::constructor]] static void register_fork_handler()
{
	pthread_atfork(nullptr, nullptr, reset_connections_in_child);
}
