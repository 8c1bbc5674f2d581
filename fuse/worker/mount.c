#include "fuse/worker/mount.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "core/base/clock.h"
#include "fuse/control/socket.h"
#include "fuse/kernel/session.h"
#include "fuse/worker/supervisor_link.h"

static constexpr int64_t HANDOVER_DRAIN_TIMEOUT = 500 * HFC_MILLISECOND;
static constexpr int64_t FINAL_DRAIN_TIMEOUT = 5 * HFC_SECOND;

static int open_origin(struct hfc_mount_front_end *mount, struct hfc_error *error)
{
	const struct hfc_config *config = mount->config;
	if (!hfc_origin_is_url(config->origin))
		return hfc_directory_origin_open(hfc_supervisor_store.take(HFC_KEPT_ORIGIN),
						 mount->parameters->origin_name,
						 &hfc_supervisor_store, &mount->origin, error);
	/* A later worker must start even while HDFS is unreachable. */
	bool must_be_reachable = mount->parameters->reason == HFC_START_FIRST;
	return hfc_hdfs_origin_open(config->origin, &config->hdfs, must_be_reachable,
				    &mount->origin, error);
}

int hfc_open_mount_front_end(struct hfc_mount_front_end *mount, const struct hfc_config *config,
			     const struct hfc_startup_parameters *parameters,
			     struct hfc_error *error)
{
	*mount = (struct hfc_mount_front_end){
		.config = config,
		.parameters = parameters,
		.unmount_event_fd = eventfd(0, EFD_CLOEXEC),
	};
	if (mount->unmount_event_fd < 0)
		return hfc_fail(error, -errno, "cannot create an eventfd: %s", strerror(errno));
	return open_origin(mount, error);
}

int hfc_start_mount_filesystem(struct hfc_mount_front_end *mount,
			       const struct hfc_cache_service *service, struct hfc_error *error)
{
	const struct hfc_config *config = mount->config;
	struct hfc_fs_settings settings = {
		.attr_timeout = config->attr_timeout,
		.sweep_interval = config->sweep_interval,
		.slow_read = config->slow_read,
		.read_ahead_size = config->read_ahead,
		.verify_rate = config->verify_rate,
		.max_block_size = MAX(config->cache.l1_size, config->cache.l2_size),
		.admission = config->admission,
		.direct_io = config->direct_io,
		.allow_other = config->allow_other,
		.read_only = config->read_only,
		.read_write = config->read_write,
	};
	struct hfc_fs_dependencies dependencies = {
		.origin = mount->origin,
		.cache = service->cache,
		.policies = service->policies,
		.catalog = service->catalog,
		.curve = service->curve,
		.descriptor_store = &hfc_supervisor_store,
		.drop_pages = hfc_request_inode_invalidation,
	};
	return hfc_fs_start(&settings, &dependencies, &mount->fs, error);
}

int hfc_start_mount_front_end(struct hfc_mount_front_end *mount, int fuse_fd, int control_fd,
			      bool trusted_only, struct hfc_error *error)
{
	struct hfc_session_parameters session = {
		.fs = mount->fs,
		.descriptor_store = &hfc_supervisor_store,
		.fuse_fd = fuse_fd,
		.unmount_event_fd = mount->unmount_event_fd,
		.mount_id = mount->parameters->mount_id,
		.control_socket_name = hfc_get_control_socket_name(control_fd),
		.attribute_timeout = mount->config->attr_timeout,
		.single_user = mount->origin->single_user,
		.trusted_only = trusted_only,
		.groups = mount->config->groups,
	};
	hfc_enable_synchronous_invalidation();
	int err = hfc_start_session(&session, error);
	mount->is_serving = !err;
	return err;
}

void hfc_check_mount_liveness(const struct hfc_mount_front_end *mount)
{
	hfc_fs_check_liveness(mount->fs);
	hfc_check_session_liveness();
}

bool hfc_drain_mount_front_end(struct hfc_mount_front_end *mount, bool is_final)
{
	int64_t timeout = is_final ? FINAL_DRAIN_TIMEOUT : HANDOVER_DRAIN_TIMEOUT;
	return !mount->is_serving || hfc_stop_session(hfc_now() + timeout);
}
