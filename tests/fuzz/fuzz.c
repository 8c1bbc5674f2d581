/* Has the target write its seeds into $HFCACHE_FUZZ_SEEDS, before libFuzzer reads its corpus. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);

static const char *directory;

void hfc_fuzz_seed(const void *bytes, size_t length)
{
	static unsigned count;
	g_autofree char *path = g_strdup_printf("%s/seed-%u", directory, count++);
	if (!g_file_set_contents_full(path, bytes, length, G_FILE_SET_CONTENTS_NONE, 0644, NULL))
		g_error("cannot write %s", path);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	directory = g_getenv("HFCACHE_FUZZ_SEEDS");
	if (directory)
		hfc_fuzz_make_seeds();
	return 0;
}
