/* hfcache config: checks a daemon's options without starting it, and prints what they come to. */
#include "core/config/config.h"
#include "core/base/text.h"
#include "core/config/options.h"
#include "fuse/worker/config_validation.h"
#include "tools/commands.h"
#include "tools/timeout/stall_guard.h"

static void print_setting(const struct hfc_option *option, const struct hfc_config *config)
{
	g_autofree char *text = hfc_option_text(option, config);
	/* What those two files say is among the rest. */
	if (!text || !strcmp(option->name, "config") || !strcmp(option->name, "hbase-site"))
		return;
	if (option->needs_mount && hfc_is_serve_config(config))
		return;
	g_autofree char *shown = hfc_printable(text);
	const char *quote = !strpbrk(shown, " #;") ? "" : strchr(shown, '"') ? "'" : "\"";
	printf("%s = %s%s%s\n", option->name, quote, shown, quote);
}

static int validate_config(const struct hfc_config *config, struct hfc_error *error)
{
	hfc_begin_guarded_step("checking the daemon's paths");
	/* These may be the options of a running daemon, which has their port and cache files. */
	bool may_be_in_use =
		(!config->socket && !config->mountpoint) || hfc_is_daemon_running(config);
	int err = hfc_validate_config(config, may_be_in_use, error);
	if (err)
		return err;
	hfc_begin_guarded_step("checking the origin and the mount point");
	return hfc_validate_mount(config, error);
}

int hfc_command_config(int argc, char **argv)
{
	struct hfc_config config;
	struct hfc_error error;
	int status = hfc_config_parse_options(argc, argv, &config, &error);
	if (status)
		return status > 0 ? 0 : hfc_complain("%s", error.text);

	HFC_EACH_OPTION (option)
		print_setting(option, &config);
	status = validate_config(&config, &error);
	hfc_config_free(&config);
	return status ? hfc_complain("%s", error.text) : 0;
}
