#include "support.h"

#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

struct hfc_config config;
struct hfc_error error;
char *scratch;

void enter_scratch(void)
{
	scratch = g_dir_make_tmp("hfcache-config-XXXXXX", NULL);
	cr_assert_eq(chdir(scratch), 0);
	hfc_log_to(open("log", O_WRONLY | O_CREAT, 0600), HFC_LOG_INFO);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

void leave_scratch(void)
{
	nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	hfc_config_free(&config);
}

void write_file(const char *path, const char *text)
{
	g_autofree char *directory = g_path_get_dirname(path);
	g_mkdir_with_parents(directory, 0700);
	cr_assert(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600,
					   NULL));
}

const char *logged(void)
{
	static char *text;
	g_free(text);
	cr_assert(g_file_get_contents("log", &text, NULL, NULL));
	return text;
}

int parse(const char *options)
{
	g_autofree char *line = g_strconcat("mount ", options, NULL);
	g_auto(GStrv) argv = NULL;
	int argc;
	cr_assert(g_shell_parse_argv(line, &argc, &argv, NULL));
	hfc_config_free(&config);
	return hfc_config_parse_options(argc, argv, &config, &error);
}

static char *settings_of(const char *options)
{
	cr_assert_eq(parse(options), 0, "%s: %s", options, error.text);
	g_clear_pointer(&config.config_file, g_free);
	g_clear_pointer(&config.hbase_site, g_free);
	return hfc_config_save(&config);
}

void expect_same_settings(const char *options, const char *reference)
{
	g_autofree char *expected = settings_of(reference), *actual = settings_of(options);
	cr_expect_str_eq(actual, expected, "%s gave\n%s\nrather than\n%s", options, actual,
			 expected);
}

void expect_refusal(const char *options, const char *words)
{
	cr_assert_lt(parse(options), 0, "%s was accepted", options);
	cr_expect(strstr(error.text, words), "%s: '%s' lacks '%s'", options, error.text, words);
}
