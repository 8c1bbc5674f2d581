#include "tools/doctor/user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/trust.h"
#include "tools/doctor/discovery.h"

static void set_user(struct hfc_client_user *user, uid_t uid)
{
	const struct passwd *entry = getpwuid(uid);
	user->uid = uid;
	user->name = entry ? g_strdup(entry->pw_name) : g_strdup_printf("%u", uid);
}

static void load_database_user(struct hfc_client_user *user, uid_t uid)
{
	set_user(user, uid);
	const struct passwd *entry = getpwuid(uid);
	gid_t primary_group = entry ? entry->pw_gid : uid;
	int group_count = NGROUPS_MAX;
	g_array_set_size(user->groups, group_count);
	getgrouplist(user->name, primary_group, (gid_t *)user->groups->data, &group_count);
	g_array_set_size(user->groups, MIN(group_count, NGROUPS_MAX));
}

static bool load_process_user(struct hfc_client_user *user, pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid), *status = nullptr;
	if (!g_file_get_contents(path, &status, nullptr, nullptr))
		return false;
	g_auto(GStrv) fields = g_regex_split_simple(
		"\nUid:\t\\d+\t(\\d+).*\nGid:\t\\d+\t(\\d+).*\nGroups:\t([0-9 ]*)", status,
		G_REGEX_RAW | G_REGEX_DOTALL, 0);
	if (g_strv_length(fields) < 4)
		return false;

	set_user(user, (uid_t)g_ascii_strtoull(fields[1], nullptr, 10));
	g_autofree char *list = g_strconcat(fields[2], " ", fields[3], nullptr);
	g_auto(GStrv) numbers = g_strsplit(g_strchomp(list), " ", -1);
	for (char **number = numbers; *number; number++) {
		gid_t group = (gid_t)g_ascii_strtoull(*number, nullptr, 10);
		g_array_append_val(user->groups, group);
	}
	return true;
}

int hfc_select_client_user(const char *name, struct hfc_client_user *user, struct hfc_error *error)
{
	*user = (struct hfc_client_user){.groups = g_array_new(false, false, sizeof(gid_t))};
	pid_t region_server = name ? 0 : hfc_find_region_server();
	if (region_server && load_process_user(user, region_server))
		return 0;

	const struct passwd *entry = getpwnam(name ?: "hbase");
	guint64 uid = entry ? entry->pw_uid : geteuid();
	if (name && !entry && !g_ascii_string_to_unsigned(name, 10, 0, (uid_t)-2, &uid, nullptr))
		return hfc_fail(error, -ENOENT,
				"there is no user '%s'; give --user the name or number of the user "
				"that runs HBase",
				name);
	load_database_user(user, (uid_t)uid);
	return 0;
}

void hfc_clear_client_user(struct hfc_client_user *user)
{
	g_free(user->name);
	g_array_unref(user->groups);
}

bool hfc_is_client_in_group(const struct hfc_client_user *user, gid_t group)
{
	for (guint i = 0; i < user->groups->len; i++)
		if (g_array_index(user->groups, gid_t, i) == group)
			return true;
	return hfc_is_group_member(user->uid, group);
}

bool hfc_can_test_access(const struct hfc_client_user *user)
{
	return geteuid() == 0 || geteuid() == user->uid;
}

int hfc_test_user_access(const struct hfc_client_user *user, const char *path, int mode)
{
	if (geteuid() != 0 || user->uid == 0)
		return access(path, mode) ? -errno : 0;

	pid_t pid = fork();
	if (!pid) {
		closefrom(STDIN_FILENO); /* if it hangs, it must not keep the caller's pipes open */
		const gid_t *groups = (const gid_t *)user->groups->data;
		bool has_failed = setgroups(user->groups->len, groups) || setgid(groups[0]) ||
				  setuid(user->uid) || access(path, mode);
		_exit(has_failed ? errno : 0);
	}
	int status;
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return -errno;
	return WIFEXITED(status) ? -WEXITSTATUS(status) : -EINTR;
}
