/* The subcommands of hfcache. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

#include "core/base/log.h"

enum {
	HFC_EXIT_FAILURE = 1,
	HFC_EXIT_USAGE = 2,
};

#define COMMAND(name, arguments, summary) int hfc_command_##name(int argc, char **argv);
#include "tools/commands.def"
#undef COMMAND

/* Prints the usage line of the running subcommand on standard error; returns HFC_EXIT_USAGE. */
int hfc_usage(void);

/* Prints the answer of a subcommand's --json on standard output. */
struct json_t;
void hfc_print_json(const struct json_t *answer);
