/* What inspect adds to the parser: the walk over a file, version 1's indexes, and bucket sizes. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tools/inspect/buckets.h"
#include "tools/inspect/survey.h"

static void survey_file(const char *path, bool verify)
{
	struct hfc_survey survey;
	struct hfc_error error;
	int err =
		hfc_survey_file(path, (struct hfc_survey_options){verify, verify}, &survey, &error);
	g_assert(!err || err == -EBADMSG);

	struct hfc_slot_sizes slots = hfc_slots_best(&survey.census.unpacked_data);
	for (unsigned i = 1; i < slots.count; i++)
		g_assert(slots.sizes[i - 1] < slots.sizes[i]);
	double waste = hfc_slots_fit(&slots, &survey.census.unpacked_data).waste;
	g_assert(waste >= 0 && waste <= 1);
	hfc_survey_clear(&survey);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("input", 0);
	ssize_t written = write(fd, data, size);
	g_assert(written == (ssize_t)size);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	survey_file(path, false);
	survey_file(path, true);
	close(fd);
	return 0;
}
