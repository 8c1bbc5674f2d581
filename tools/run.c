/* hfcache run: becomes COMMAND, with the preload library. */
#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fuse/preload/environment.h"
#include "fuse/preload/paths.h"
#include "tools/commands.h"

#define LIBRARY "libhfcache-preload.so"

/* As shells have them. */
enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* The library that belongs to this very program: in its build tree, or under its prefix. */
static char *find_library(void)
{
	static const char *const places[] = {"../fuse/preload", ("../" HFC_LIBDIR),
					     HFC_FULL_LIBDIR};
	g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *home = g_path_get_dirname(program ? program : "/");
	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		g_autofree char *directory = g_canonicalize_filename(places[i], home);
		g_autofree char *path = g_build_filename(directory, LIBRARY, NULL);
		if (!access(path, R_OK))
			return g_steal_pointer(&path);
	}
	return NULL;
}

/* At the end, as a sanitizer's runtime or an allocator wants to be first. */
static void add_to_list(const char *variable, const char *item)
{
	const char *list = getenv(variable);
	if (!list || !*list) {
		setenv(variable, item, true);
		return;
	}
	g_auto(GStrv) items = g_strsplit_set(list, ": ", -1);
	g_autofree char *longer = g_strconcat(list, ":", item, NULL);
	if (!g_strv_contains((const char *const *)items, item))
		setenv(variable, longer, true);
}

static int preload(void)
{
	g_autofree char *library = find_library();
	if (!library)
		return hfc_complain("cannot find " LIBRARY " in " HFC_FULL_LIBDIR
				    "; install hfcache again");
	if (strpbrk(library, ":;"))
		return hfc_complain("%s: the loader takes no path with ':' or ';'; install hfcache "
				    "elsewhere",
				    library);

	/* LD_PRELOAD is split at spaces too, but the search path is not. */
	if (strchr(library, ' ')) {
		g_autofree char *directory = g_path_get_dirname(library);
		add_to_list("LD_LIBRARY_PATH", directory);
		add_to_list("LD_PRELOAD", LIBRARY);
	} else {
		add_to_list("LD_PRELOAD", library);
	}
	return 0;
}

int hfc_command_run(int argc, char **argv)
{
	char **command = argv + 1;
	while (*command && **command == '-') {
		const char *option = *command++;
		if (!strcmp(option, "--"))
			break;
		if (strcmp(option, "--no-cache-blocks") != 0)
			return hfc_usage();
		setenv(HFC_NO_CACHE_BLOCKS_VARIABLE, "1", true);
	}
	if (!*command)
		return hfc_usage();
	if (preload())
		return HFC_EXIT_FAILURE;

	execvp(*command, command);
	int err = errno;
	hfc_complain("cannot run %s: %s", *command, strerror(err));
	return err == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}
