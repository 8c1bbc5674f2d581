/*
 * Reads blocks as HBase does, each with the header of the next, and prints what it measured as
 * JSON. load.py drives it, and writes the plan: the blocks, as an array of struct block.
 */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/hfile/hfile.h"
#include "tests/bench/support.h"

enum {
	PICKS = 1 << 20, /* drawn beforehand, so that choosing a block costs next to nothing */
	LATENCIES_MAX = 1 << 22,
};

struct block {
	uint64_t offset;
	uint32_t size, file;
};

static struct {
	char *plan, *pattern, **files;
	int threads, processes, seed, limit;
	double seconds, warm_up;
	gboolean direct, reopen, memory, latency;
} options = {.pattern = "uniform", .threads = 1, .processes = 1, .seconds = 1};

static const GOptionEntry option_entries[] = {
	{"plan", 0, 0, G_OPTION_ARG_FILENAME, &options.plan, "The blocks", "FILE"},
	{"pattern", 0, 0, G_OPTION_ARG_STRING, &options.pattern,
	 "uniform or zipf; or once or scan, which end with the plan", "NAME"},
	{"threads", 0, 0, G_OPTION_ARG_INT, &options.threads, "In each process", "N"},
	{"processes", 0, 0, G_OPTION_ARG_INT, &options.processes, "Each opens the files", "N"},
	{"seed", 0, 0, G_OPTION_ARG_INT, &options.seed, "Of the order of reads", "N"},
	{"limit", 0, 0, G_OPTION_ARG_INT, &options.limit, "End once or scan after this many", "N"},
	{"seconds", 0, 0, G_OPTION_ARG_DOUBLE, &options.seconds, "The most to measure for", "S"},
	{"warm-up", 0, 0, G_OPTION_ARG_DOUBLE, &options.warm_up, "Read unmeasured first", "S"},
	{"direct", 0, 0, G_OPTION_ARG_NONE, &options.direct, "Open with O_DIRECT", NULL},
	{"reopen", 0, 0, G_OPTION_ARG_NONE, &options.reopen, "Open and close for each read", NULL},
	{"memory", 0, 0, G_OPTION_ARG_NONE, &options.memory, "Copy from a mapping", NULL},
	{"latency", 0, 0, G_OPTION_ARG_NONE, &options.latency, "Time each read", NULL},
	{G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options.files, NULL, "FILE..."},
	G_OPTION_ENTRY_NULL,
};

enum phase {
	WARMING_UP,
	MEASURING,
	STOPPED
};

/* What the readers of all processes share. */
static struct shared {
	pthread_barrier_t ready;
	_Atomic int phase;
	_Alignas(64) _Atomic size_t next_pick, next_reader, latency_count;
	_Atomic uint64_t reads, bytes;
	_Atomic int64_t start, end;
	float latencies[LATENCIES_MAX]; /* in microseconds */
} * shared;

static struct block *picks;
static size_t pick_count, largest_read;
static bool is_scan, ends_with_plan;

static struct source {
	int fd;
	const uint8_t *mapping;
} * sources;

static void shuffle(struct block *blocks, size_t count, int seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	for (size_t i = count - 1; i > 0; i--) {
		size_t other = g_rand_int_range(random, 0, i + 1);
		struct block kept = blocks[i];
		blocks[i] = blocks[other];
		blocks[other] = kept;
	}
}

/* Rounds a share of the picks for each block: equal, or in inverse proportion to its rank. */
static void draw_picks(struct block *blocks, size_t count, bool is_zipf)
{
	shuffle(blocks, count, 0); /* the same blocks are hot whatever the seed */
	double total = 0, sum = 0;
	for (size_t rank = 1; rank <= count; rank++)
		total += is_zipf ? 1.0 / rank : 1;

	picks = g_new(struct block, PICKS);
	for (size_t rank = 1; rank <= count; rank++) {
		sum += is_zipf ? 1.0 / rank : 1;
		while (pick_count < PICKS && pick_count < sum / total * PICKS)
			picks[pick_count++] = blocks[rank - 1];
	}
}

static void load_plan(void)
{
	char *plan;
	size_t length;
	if (!g_file_get_contents(options.plan, &plan, &length, NULL) || !length)
		die("cannot read the plan %s", options.plan);
	struct block *blocks = (struct block *)plan;
	size_t count = length / sizeof(*blocks);
	for (size_t i = 0; i < count; i++)
		largest_read = MAX(largest_read, blocks[i].size + HFC_HEADER_MAX);

	is_scan = !strcmp(options.pattern, "scan");
	ends_with_plan = is_scan || !strcmp(options.pattern, "once");
	if (ends_with_plan) {
		picks = blocks;
		pick_count = count;
	} else {
		draw_picks(blocks, count, !strcmp(options.pattern, "zipf"));
		g_free(plan);
	}
	if (!is_scan)
		shuffle(picks, pick_count, options.seed);
	if (options.limit)
		pick_count = MIN(pick_count, (size_t)options.limit);
}

/* The name "&N" is a descriptor that this program inherited. */
static int open_file(uint32_t file)
{
	if (options.files[file][0] == '&')
		return g_ascii_strtoll(options.files[file] + 1, NULL, 10);
	int fd = open(options.files[file], O_RDONLY | (options.direct ? O_DIRECT : 0));
	if (fd < 0)
		die("cannot open %s", options.files[file]);
	return fd;
}

static void open_sources(void)
{
	sources = g_new0(struct source, g_strv_length(options.files));
	for (uint32_t file = 0; options.files[file] && !options.reopen; file++) {
		sources[file].fd = open_file(file);
		if (options.memory)
			sources[file].mapping = map_on_huge_pages(sources[file].fd, NULL);
	}
}

static ssize_t seek_and_read(int fd, void *buffer, size_t length, off_t offset)
{
	return lseek(fd, offset, SEEK_SET) < 0 ? -1 : read(fd, buffer, length);
}

static size_t read_block(struct block block, uint8_t *buffer)
{
	/* A scanner already has this block's header from its last read. */
	off_t offset = block.offset + (is_scan ? HFC_HEADER_MAX : 0);
	size_t length = block.size + (is_scan ? 0 : HFC_HEADER_MAX);
	const struct source *source = &sources[block.file];
	ssize_t got = length;
	if (options.memory) {
		memcpy(buffer, source->mapping + offset, length);
	} else if (options.reopen) {
		int fd = open_file(block.file);
		got = seek_and_read(fd, buffer, length, offset);
		close(fd);
	} else {
		got = (is_scan ? seek_and_read : pread)(source->fd, buffer, length, offset);
	}
	if (got != (ssize_t)length || hfc_block_type_of(buffer + length - HFC_HEADER_MAX) < 0)
		die("a read of %s at %jd failed, or gave wrong bytes", options.files[block.file],
		    (intmax_t)offset);
	return length;
}

static void note_latency(int64_t start)
{
	int64_t latency = hfc_now() - start;
	shared->latencies[shared->latency_count++ % LATENCIES_MAX] =
		(float)latency / HFC_MICROSECOND;
}

static void *run_reader(void *unused)
{
	uint8_t *buffer = g_aligned_alloc0(1, largest_read, 4096);
	size_t position =
		shared->next_reader++ * pick_count / (options.threads * options.processes);
	uint64_t reads = 0, bytes = 0;
	pthread_barrier_wait(&shared->ready);

	/* Whichever thread first gets to run starts the clock. */
	atomic_compare_exchange_strong(&shared->start, &(int64_t){0}, hfc_now());
	for (int phase; (phase = shared->phase) != STOPPED;) {
		position = ends_with_plan ? shared->next_pick++ : (position + 1) % PICKS;
		if (position >= pick_count && ends_with_plan)
			break;
		int64_t start = options.latency ? hfc_now() : 0;
		size_t length = read_block(picks[position], buffer);
		if (phase != MEASURING)
			continue;
		if (options.latency)
			note_latency(start);
		reads++;
		bytes += length;
	}
	shared->end = hfc_now();
	shared->reads += reads;
	shared->bytes += bytes;
	g_aligned_free(buffer);
	return NULL;
}

static void run_process(void)
{
	end_with_parent();
	open_sources();
	GThread **threads = g_new(GThread *, options.threads);
	for (int i = 0; i < options.threads; i++)
		threads[i] = g_thread_new("reader", run_reader, NULL);
	for (int i = 0; i < options.threads; i++)
		g_thread_join(threads[i]);
	g_free(threads);
}

/* Takes the readers through the phases, from a thread of the parent. */
static void *keep_time(void *unused)
{
	pthread_barrier_wait(&shared->ready);
	if (shared->phase == WARMING_UP) {
		hfc_sleep(options.warm_up * HFC_SECOND);
		shared->start = hfc_now();
		shared->phase = MEASURING;
	}
	hfc_sleep(options.seconds * HFC_SECOND);
	shared->phase = STOPPED;
	return NULL;
}

static void share_state(void)
{
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (shared == MAP_FAILED)
		die("cannot share memory");
	shared->phase = options.warm_up > 0 ? WARMING_UP : MEASURING;

	pthread_barrierattr_t attributes;
	pthread_barrierattr_init(&attributes);
	pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&shared->ready, &attributes, options.threads * options.processes + 1);
}

static int by_value(const void *one, const void *other)
{
	float a = *(const float *)one, b = *(const float *)other;
	return (a > b) - (a < b);
}

static void print_result(void)
{
	size_t count = MIN(shared->latency_count, LATENCIES_MAX);
	qsort(shared->latencies, count, sizeof(*shared->latencies), by_value);
	printf("{\"reads\": %" PRIu64 ", \"bytes\": %" PRIu64
	       ", \"seconds\": %f, \"p50\": %f, \"p99\": %f}\n",
	       shared->reads, shared->bytes, (double)(shared->end - shared->start) / HFC_SECOND,
	       shared->latencies[count / 2], shared->latencies[count * 99 / 100]);
}

int main(int argc, char **argv)
{
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_option_context_add_main_entries(context, option_entries, NULL);
	if (!g_option_context_parse(context, &argc, &argv, NULL) || !options.plan || !options.files)
		die("give --plan and the files; see --help");
	end_with_parent();
	load_plan();
	share_state();

	for (int i = 0; i < options.processes; i++) {
		pid_t child = fork();
		if (child < 0)
			die("cannot fork");
		if (!child) {
			run_process();
			return 0;
		}
	}
	g_thread_unref(g_thread_new("clock", keep_time, NULL));
	for (int status; wait(&status) > 0;)
		if (status)
			return 1;
	print_result();
	return 0;
}
