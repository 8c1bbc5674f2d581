#include "tools/arguments.h"

#include "tools/commands.h"

int hfc_parse_options(int argc, char **argv, const GOptionEntry *entries)
{
	const char *command = argv[0];
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_autoptr(GError) error = NULL;
	g_option_context_set_help_enabled(context, FALSE);
	g_option_context_add_main_entries(context, entries, NULL);
	if (g_option_context_parse(context, &argc, &argv, &error))
		return 0;
	hfc_complain("%s; see 'hfcache %s --help'", error->message, command);
	return HFC_EXIT_USAGE;
}

int hfc_parse_one_operand(int argc, char **argv, char **operand)
{
	g_auto(GStrv) operands = NULL;
	int status = hfc_parse_options(argc, argv, (GOptionEntry[]){HFC_OPERANDS(&operands), {0}});
	if (status)
		return status;
	if (!operands || operands[1])
		return hfc_usage();
	*operand = g_strdup(operands[0]);
	return 0;
}
