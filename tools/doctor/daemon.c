#include "tools/doctor/daemon.h"

#include <errno.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/config/budget.h"
#include "core/config/config.h"
#include "core/engine/engine.h"
#include "fuse/control/client.h"
#include "tools/doctor/findings.h"
#include "tools/timeout/stall_guard.h"

static constexpr uint64_t MIN_FREE_STATE_SIZE = 1 << 20;

struct daemon {
	const char *path;
	json_t *description, *statistics;
	struct hfc_config config;
	char *root; /* its "/" in /proc; nullptr if this process cannot enter it */
};

static json_int_t get_integer(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *get_string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static void check_version(const struct daemon *daemon)
{
	const char *version = get_string(daemon->statistics, "version");
	if (!g_str_equal(version, HFC_VERSION))
		hfc_print_finding(HFC_FINDING_PROBLEM, "daemon",
				  "%s runs version %s, and this hfcache is version " HFC_VERSION,
				  daemon->path, version);
	else if (json_is_true(json_object_get(daemon->description, "isProgramReplaced")))
		hfc_print_finding(HFC_FINDING_PROBLEM, "daemon",
				  "%s runs a program that has since been replaced", daemon->path);
	else {
		hfc_print_finding(HFC_FINDING_OK, "daemon", "%s responds, and runs version %s",
				  daemon->path, version);
		return;
	}
	hfc_print_remedy("run 'hfcache reload %s'", daemon->path);
}

static void check_restarts(const struct daemon *daemon)
{
	json_int_t restart_count = get_integer(daemon->statistics, "workerRestartCount");
	if (!restart_count)
		return;
	hfc_print_finding(HFC_FINDING_WARNING, "daemon",
			  "workerRestartCount is %lld: a worker crashed, hung or was killed",
			  restart_count);
	hfc_print_remedy("find the cause in %s",
			 daemon->config.log_file ?: "the log: journalctl -t hfcache");
}

static void check_socket_directory(const char *socket_path)
{
	g_autofree char *directory = g_path_get_dirname(socket_path);
	struct stat status;
	if (stat(directory, &status) || !(status.st_mode & S_IWOTH))
		return;
	bool is_sticky = status.st_mode & S_ISVTX;
	hfc_print_finding(is_sticky ? HFC_FINDING_WARNING : HFC_FINDING_PROBLEM, "socket",
			  "any user can write to %s, and so take the daemon's place%s", directory,
			  is_sticky ? " while it is stopped" : "");
	hfc_print_remedy("put the socket in a directory that only the daemon's user can write");
}

/* Returns false after it has reported that the kernel denies the access. */
static bool check_path_access(const struct hfc_client_user *user, const char *subject,
			      const char *path, int mode, const char *remedy)
{
	if (!hfc_can_test_access(user)) {
		hfc_print_finding(HFC_FINDING_WARNING, subject,
				  "cannot test whether user %s can open %s", user->name, path);
		hfc_print_remedy("run this command as root or as that user");
		return true;
	}
	int err = hfc_test_user_access(user, path, mode);
	if (err) {
		hfc_print_finding(HFC_FINDING_PROBLEM, subject, "user %s cannot open %s: %s",
				  user->name, path, g_strerror(-err));
		hfc_print_remedy("%s", remedy);
	}
	return !err;
}

static void check_plugin_access(const struct daemon *daemon, const struct hfc_client_user *user)
{
	const struct hfc_config *config = &daemon->config;
	bool admits_groups = config->socket || config->allow_other;
	bool may_insert = user->uid == 0 || user->uid == get_integer(daemon->description, "uid") ||
			  (admits_groups && hfc_is_client_in_group(user, config->groups.writer));
	bool may_read = admits_groups && hfc_is_client_in_group(user, config->groups.trusted);
	if (!may_insert) {
		/* A mount's daemon fetches the misses of such a client itself. */
		hfc_print_finding(may_read && config->origin ? HFC_FINDING_WARNING
							     : HFC_FINDING_PROBLEM,
				  "socket", "the daemon does not let user %s %s", user->name,
				  may_read ? "insert blocks" : "use the cache");
		hfc_print_remedy(
			"restart it with --writer-group %u%s, or as that user; if HBase runs "
			"as another user, give this command --user",
			g_array_index(user->groups, gid_t, 0),
			admits_groups ? "" : " --allow-other");
		return;
	}

	bool is_socket = hfc_is_socket_file(daemon->path);
	if (check_path_access(
		    user, "socket", daemon->path, is_socket ? W_OK : R_OK,
		    is_socket ? "let that user search each directory of the path, and "
				"write to the socket"
			      : "mount with --allow-other, or use --socket and hfcache.socket"))
		hfc_print_finding(HFC_FINDING_OK, "socket", "user %s may read and insert blocks",
				  user->name);
}

static void check_attached_clients(const struct daemon *daemon)
{
	json_int_t client_count = get_integer(daemon->statistics, "attachedClientCount");
	if (client_count) {
		hfc_print_finding(HFC_FINDING_OK, "clients", "%lld attached", client_count);
		return;
	}
	hfc_print_finding(HFC_FINDING_WARNING, "clients", "none is attached");
	hfc_print_remedy("restart the region server; it attaches when it first opens an HFile, and "
			 "its log says why if it cannot");
}

static void check_hbase_access(const struct daemon *daemon, const struct hfc_site *site,
			       const struct hfc_client_user *user)
{
	if (site->mounted_root) {
		if (check_path_access(
			    user, "mount", daemon->path, R_OK | X_OK,
			    "mount with --allow-other, and let that user read the origin"))
			hfc_print_finding(HFC_FINDING_OK, "mount", "user %s may use it",
					  user->name);
		return;
	}
	if (daemon->config.origin)
		hfc_check_mount_origin(site, daemon->config.origin);
	check_plugin_access(daemon, user);
	check_attached_clients(daemon);
}

static void check_memory(const struct daemon *daemon, uint64_t hbase_size)
{
	struct hfc_memory_limit limit = {
		.bytes = get_integer(daemon->description, "memoryLimit"),
		.by_cgroup = json_is_true(json_object_get(daemon->description, "isCgroupLimit")),
	};
	uint64_t cache_size = hfc_compute_memory_size(&daemon->config.cache);
	uint64_t machine_size = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	if (cache_size > limit.bytes) {
		hfc_print_finding(HFC_FINDING_PROBLEM, "memory", "the cache needs %s, but %s %s",
				  hfc_size_text(cache_size).text,
				  limit.by_cgroup ? "its cgroup allows" : "the machine has",
				  hfc_size_text(limit.bytes).text);
		hfc_print_remedy("raise that limit, or lower --l1-size or --l2-size and reload");
	} else if (cache_size + hbase_size > machine_size) {
		hfc_print_finding(
			HFC_FINDING_PROBLEM, "memory",
			"the cache needs %s, and HBase's heap and BucketCache %s, but the "
			"machine has %s",
			hfc_size_text(cache_size).text, hfc_size_text(hbase_size).text,
			hfc_size_text(machine_size).text);
		hfc_print_remedy("lower hbase.bucketcache.size, HBASE_HEAPSIZE or --l2-size");
	} else {
		hfc_print_finding(HFC_FINDING_OK, "memory", "the cache needs %s of the %s that %s",
				  hfc_size_text(cache_size).text, hfc_size_text(limit.bytes).text,
				  limit.by_cgroup ? "its cgroup allows" : "the machine has");
	}
}

static int get_filesystem_status(const struct daemon *daemon, const char *path,
				 struct statfs *status)
{
	hfc_begin_guarded_step("checking %s", path);
	g_autofree char *full_path = g_strconcat(daemon->root, path, nullptr);
	return statfs(full_path, status) ? -errno : 0;
}

static void check_cache_file(const struct daemon *daemon, const char *path)
{
	struct statfs status;
	int err = get_filesystem_status(daemon, path, &status);
	if (err) {
		hfc_print_finding(HFC_FINDING_PROBLEM, "device", "cache file %s: %s", path,
				  g_strerror(-err));
		hfc_print_remedy("restore its directory and disk, then run 'hfcache reload %s'",
				 daemon->path);
	} else if (status.f_type == TMPFS_MAGIC || status.f_type == RAMFS_MAGIC) {
		hfc_print_finding(HFC_FINDING_WARNING, "device",
				  "cache file %s is in RAM, which the memory check does not count",
				  path);
		hfc_print_remedy("use --l2-engine offheap, or a file on a local SSD");
	} else if (status.f_type == NFS_SUPER_MAGIC || status.f_type == FUSE_SUPER_MAGIC ||
		   status.f_type == CEPH_SUPER_MAGIC) {
		hfc_print_finding(HFC_FINDING_WARNING, "device",
				  "cache file %s is on a network or FUSE file system", path);
		hfc_print_remedy("use a file on a local SSD");
	}
}

static void check_device(const struct daemon *daemon)
{
	const char *engine = get_string(daemon->statistics, "l2Engine");
	json_int_t error_count = get_integer(daemon->statistics, "deviceErrorCount");
	bool has_failed = get_integer(daemon->statistics, "l2DeviceFailed");
	if (!daemon->config.cache.l2_size && !has_failed) {
		hfc_print_finding(HFC_FINDING_OK, "device", "there is no L2, since --l2-size is 0");
	} else if (!daemon->config.cache.l2_size) {
		hfc_print_finding(HFC_FINDING_PROBLEM, "device",
				  "there is no L2, since its device could not be opened");
		hfc_print_remedy("correct what the log reports, then run 'hfcache reload %s'",
				 daemon->path);
	} else if (has_failed) {
		hfc_print_finding(HFC_FINDING_PROBLEM, "device", "a cache file of %s has failed",
				  daemon->config.cache.l2_engine);
		hfc_print_remedy(
			"repair the disk that the log names; the daemon resumes by itself");
	} else if (error_count) {
		hfc_print_finding(HFC_FINDING_WARNING, "device", "deviceErrorCount is %lld",
				  error_count);
		hfc_print_remedy("check the disk's health, and the log");
	} else if (strstr(engine, " failed: ") || strstr(engine, " not on a DAX ")) {
		hfc_print_finding(HFC_FINDING_WARNING, "device", "L2 uses a fallback: %s", engine);
		hfc_print_remedy(
			"allow io_uring in the seccomp profile, and use a file system that "
			"supports the engine");
	} else {
		hfc_print_finding(HFC_FINDING_OK, "device", "L2 has %s in %s",
				  hfc_size_text(daemon->config.cache.l2_size).text, engine);
	}
}

static void check_files(const struct daemon *daemon)
{
	if (!daemon->root) {
		hfc_print_finding(HFC_FINDING_WARNING, "device",
				  "cannot see the daemon's cache files and state directory");
		hfc_print_remedy("run this command as root or the daemon's user, in its container");
		return;
	}
	g_auto(GStrv) paths = nullptr;
	if (!hfc_engine_paths(daemon->config.cache.l2_engine, &paths, &(struct hfc_error){}))
		for (char **path = paths; *path; path++)
			check_cache_file(daemon, *path);

	const char *directory = daemon->config.state_dir;
	struct statfs status;
	int err = get_filesystem_status(daemon, directory, &status);
	if (!err && status.f_blocks && status.f_bavail * status.f_bsize < MIN_FREE_STATE_SIZE)
		err = -ENOSPC;
	if (err) {
		hfc_print_finding(HFC_FINDING_PROBLEM, "device", "state directory %s: %s",
				  directory, g_strerror(-err));
		hfc_print_remedy(
			"make it writable again, or policy and the catalog of L2 are not saved");
	}
}

static char *find_process_root(const json_t *description)
{
	g_autofree char *pid_namespace = g_file_read_link("/proc/self/ns/pid", nullptr);
	g_autofree char *root = g_strdup_printf("/proc/%lld/root", get_integer(description, "pid"));
	bool is_visible = !g_strcmp0(pid_namespace, get_string(description, "pidNamespace")) &&
			  !access(root, X_OK);
	return is_visible ? g_steal_pointer(&root) : nullptr;
}

static json_t *send_request(const char *path, const char *request)
{
	hfc_begin_guarded_step("the request to %s", path);
	struct hfc_error error;
	json_t *response = hfc_send_control_request(path, request, &error);
	if (response)
		return response;
	g_autofree char *remedy =
		strstr(error.text, g_strerror(ENOENT))
			? g_strdup_printf("start the daemon, as with 'hfcache serve --socket %s'",
					  path)
			: g_strdup("check the path, and run this command as the daemon's user");
	hfc_print_error_finding("daemon", &error, remedy);
	return nullptr;
}

void hfc_check_daemon(const char *path, const struct hfc_site *site,
		      const struct hfc_client_user *user, GHashTable *seen_daemons)
{
	json_auto_t *statistics = send_request(path, "stats");
	json_auto_t *description = statistics ? send_request(path, "describe") : nullptr;
	if (!description ||
	    !g_hash_table_add(seen_daemons,
			      g_strdup_printf("%s %lld", get_string(description, "pidNamespace"),
					      get_integer(description, "pid"))))
		return;

	g_autofree char *root = find_process_root(description);
	struct daemon daemon = {path, description, statistics, .root = root};
	check_version(&daemon);
	struct hfc_error error;
	if (hfc_config_load(get_string(description, "settings"), &daemon.config, &error)) {
		hfc_print_finding(HFC_FINDING_PROBLEM, "daemon", "%s", error.text);
		hfc_print_remedy("run the hfcache command of the daemon's version");
		return;
	}

	hfc_begin_guarded_step("checking the permissions of %s", path);
	bool is_used_by_hbase = !g_strcmp0(path, site->daemon);
	check_restarts(&daemon);
	if (hfc_is_socket_file(path))
		check_socket_directory(path);
	if (is_used_by_hbase)
		check_hbase_access(&daemon, site, user);
	check_memory(&daemon, is_used_by_hbase ? site->memory_size : 0);
	check_device(&daemon);
	check_files(&daemon);
	hfc_config_free(&daemon.config);
}
