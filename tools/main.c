/* The hfcache command: finds the subcommand and runs it. */
#include <glib.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tools/commands.h"
#include "tools/timeout/stall_guard.h"

static const struct command {
	const char *name, *arguments, *summary;
	int (*run)(int argc, char **argv);
} commands[] = {
#define COMMAND(name, arguments, summary) {#name, arguments, summary, hfc_command_##name},
#include "tools/commands.def"
#undef COMMAND
};

static const struct command *running;

int hfc_usage(void)
{
	fprintf(stderr, "usage: hfcache %s %s\n", running->name, running->arguments);
	return HFC_EXIT_USAGE;
}

void hfc_print_json(const json_t *answer)
{
	json_dumpf(answer, stdout, JSON_INDENT(2));
	putchar('\n');
}

int hfc_command_version(int argc, char **argv)
{
	puts("hfcache " HFC_VERSION);
	return 0;
}

static void list_commands(FILE *out)
{
	fputs("usage: hfcache COMMAND [ARGUMENT...]\n\n", out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (commands[i].summary)
			fprintf(out, "  %s %s\n      %s\n", commands[i].name, commands[i].arguments,
				commands[i].summary);
}

static bool asks_for_help(const char *word)
{
	return !strcmp(word, "--help") || !strcmp(word, "-h");
}

/* The others keep their process id or terminal, and open no file on a mount. */
static bool needs_stall_guard(const struct command *command)
{
	static const char *const exempt_names[] = {"mount",   "run",	"serve", "top",
						   "version", "worker", nullptr};
	return !g_strv_contains(exempt_names, command->name);
}

static int run_command(void *argv)
{
	return running->run((int)g_strv_length(argv), argv);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		list_commands(stderr);
		return HFC_EXIT_USAGE;
	}
	if (asks_for_help(argv[1]) || !strcmp(argv[1], "help")) {
		list_commands(stdout);
		return 0;
	}

	const char *name = strcmp(argv[1], "--version") ? argv[1] : "version";
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (!strcmp(name, commands[i].name))
			running = &commands[i];
	if (!running) {
		hfc_complain("'%s' is not a command; see 'hfcache --help'", name);
		return HFC_EXIT_USAGE;
	}

	/* mount and serve have a table of options, and print their own help from it. */
	bool has_own_help = running->run == hfc_command_mount || running->run == hfc_command_serve;
	if (argc == 3 && asks_for_help(argv[2]) && running->summary && !has_own_help) {
		printf("usage: hfcache %s %s\n%s\n", name, running->arguments, running->summary);
		return 0;
	}
	if (!needs_stall_guard(running))
		return running->run(argc - 1, argv + 1);
	return hfc_run_with_stall_guard(run_command, argv + 1);
}
