/* hfcache doctor: checks an installation and a region server's settings, and suggests remedies. */
#include "core/base/clock.h"
#include "tools/arguments.h"
#include "tools/commands.h"
#include "tools/doctor/daemon.h"
#include "tools/doctor/discovery.h"
#include "tools/doctor/findings.h"
#include "tools/doctor/plugin_jar.h"
#include "tools/timeout/stall_guard.h"

/* Lets a request time out first, so that the remaining checks still run. */
static constexpr int64_t STEP_MARGIN = 5 * HFC_SECOND;

struct arguments {
	char *site_path, *user_name;
	char **daemons;
};

static void check_default_site(struct hfc_site *site)
{
	hfc_begin_guarded_step("the search for hbase-site.xml");
	g_autofree char *path = hfc_find_hbase_site();
	if (path) {
		hfc_check_site(path, site);
		return;
	}
	hfc_print_finding(HFC_FINDING_WARNING, "settings",
			  "found no hbase-site.xml in $HBASE_CONF_DIR, $HBASE_HOME/conf or "
			  "/etc/hbase/conf");
	hfc_print_remedy("to check a region server, give --hbase-site FILE");
}

static void check_daemons(char **given_paths, const struct hfc_site *site,
			  const struct hfc_client_user *user)
{
	g_autoptr(GHashTable) seen =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
	if (site->daemon)
		hfc_check_daemon(site->daemon, site, user, seen);

	hfc_begin_guarded_step("the search for daemons");
	g_auto(GStrv) paths =
		given_paths || site->daemon ? g_strdupv(given_paths) : hfc_find_daemons();
	for (char **path = paths; path && *path; path++)
		if (g_strcmp0(*path, site->daemon))
			hfc_check_daemon(*path, site, user, seen);
	if (paths && !*paths) {
		hfc_print_finding(HFC_FINDING_PROBLEM, "daemon", "found none that is running");
		hfc_print_remedy("run 'systemctl start hfcache-serve' or 'hfcache serve --socket "
				 "PATH'; or give this command the SOCKET of another user's daemon");
	}
}

/* Returns the number of problems, or a negative errno. */
static int run_checks(const struct arguments *arguments, struct hfc_error *error)
{
	hfc_extend_step_timeout(STEP_MARGIN);
	hfc_begin_guarded_step("the search for the region server's user");
	[[gnu::cleanup(hfc_clear_client_user)]] struct hfc_client_user user = {};
	int err = hfc_select_client_user(arguments->user_name, &user, error);
	if (err)
		return err;

	[[gnu::cleanup(hfc_clear_site)]] struct hfc_site site = {};
	if (arguments->site_path) {
		hfc_begin_guarded_step("checking %s", arguments->site_path);
		hfc_check_site(arguments->site_path, &site);
	} else {
		check_default_site(&site);
	}
	hfc_begin_guarded_step("checking the plug-in's jar");
	if (!site.mounted_root)
		hfc_check_plugin_jar(&site, &user);
	check_daemons(arguments->daemons, &site, &user);
	return (int)hfc_print_finding_totals();
}

int hfc_command_doctor(int argc, char **argv)
{
	g_autofree char *site_path = nullptr, *user_name = nullptr;
	g_auto(GStrv) daemons = nullptr;
	int status = hfc_parse_options(argc, argv,
				       (GOptionEntry[]){HFC_TEXT_OPTION("hbase-site", &site_path),
							HFC_TEXT_OPTION("user", &user_name),
							HFC_OPERANDS(&daemons),
							{}});
	if (status)
		return status;

	struct arguments arguments = {site_path, user_name, daemons};
	struct hfc_error error;
	int problem_count = run_checks(&arguments, &error);
	if (problem_count < 0)
		return hfc_complain("%s", error.text);
	return problem_count ? HFC_EXIT_FAILURE : 0;
}
