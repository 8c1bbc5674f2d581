/* The policy file: lines of JSON, appended to and now and then rewritten. */
#include "core/policy/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/text.h"

enum {
	VERSION = 1,
	SPARE_LINES = 100,
};

struct hfc_state_file {
	int directory_fd; /* also the lock, since the file is replaced */
	char *path, *name, *origin_name;
	struct stat seen; /* zero if there was no file */
	size_t lines;
	bool sound; /* the file exists, and every line of it is whole */
};

int hfc_state_file_open(const char *state_dir, const char *origin_name,
			struct hfc_state_file **file, struct hfc_error *error)
{
	int fd = -1;
	if (g_mkdir_with_parents(state_dir, 0700) ||
	    (fd = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		return hfc_fail(
			error, -errno,
			"cannot keep policy in %s: %s; give --state-dir a directory of yours",
			state_dir, strerror(errno));

	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, origin_name, -1);
	*file = g_new0(struct hfc_state_file, 1);
	(*file)->directory_fd = fd;
	(*file)->name = g_strdup_printf("policy-%.16s.jsonl", digest);
	(*file)->path = g_build_filename(state_dir, (*file)->name, NULL);
	(*file)->origin_name = hfc_printable(origin_name);
	return 0;
}

void hfc_state_file_close(struct hfc_state_file *file)
{
	close(file->directory_fd);
	g_free(file->path);
	g_free(file->name);
	g_free(file->origin_name);
	g_free(file);
}

void hfc_state_file_lock(struct hfc_state_file *file)
{
	TEMP_FAILURE_RETRY(flock(file->directory_fd, LOCK_EX));
}

void hfc_state_file_unlock(struct hfc_state_file *file)
{
	flock(file->directory_fd, LOCK_UN);
}

static struct stat look(const struct hfc_state_file *file)
{
	struct stat status;
	if (fstatat(file->directory_fd, file->name, &status, AT_SYMLINK_NOFOLLOW))
		return (struct stat){0};
	return status;
}

bool hfc_state_file_has_news(const struct hfc_state_file *file)
{
	struct stat now = look(file);
	return now.st_ino != file->seen.st_ino || now.st_size != file->seen.st_size ||
	       hfc_nanoseconds(now.st_mtim) != hfc_nanoseconds(file->seen.st_mtim);
}

static FILE *open_stream(const struct hfc_state_file *file, const char *name, int flags)
{
	int fd =
		openat(file->directory_fd, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	return fd < 0 ? NULL : fdopen(fd, flags == O_RDONLY ? "r" : "a");
}

/* Returns false at the end of the file. A line that is not whole gives NULL. */
static bool read_line(FILE *stream, json_t **value)
{
	char *line = NULL;
	size_t room = 0;
	ssize_t length = getline(&line, &room, stream);
	*value = length > 0 && line[length - 1] == '\n' ? json_loadb(line, length, 0, NULL) : NULL;
	free(line);
	return length > 0;
}

static int check_header(const struct hfc_state_file *file, FILE *stream, struct hfc_error *error)
{
	json_auto_t *header = NULL;
	read_line(stream, &header);
	json_int_t version = json_integer_value(json_object_get(header, "hfcachePolicyVersion"));
	if (version == VERSION)
		return 0;
	return hfc_fail(error, -EBADMSG, "%s is %s; move it away, or give another --state-dir",
			file->path,
			version ? "from another version of hfcache" : "not a policy file");
}

static void read_changes(struct hfc_state_file *file, FILE *stream, hfc_state_file_visitor *visit,
			 void *context)
{
	file->sound = true;
	for (json_t *change; read_line(stream, &change); json_decref(change)) {
		file->lines++;
		if (change)
			visit(context, change);
		else
			file->sound = false;
	}
	if (!file->sound)
		hfc_log(HFC_LOG_WARNING, "%s has a damaged line, which is ignored", file->path);
}

int hfc_state_file_replay(struct hfc_state_file *file, hfc_state_file_visitor *visit, void *context,
			  struct hfc_error *error)
{
	FILE *stream = open_stream(file, file->name, O_RDONLY);
	if (!stream && errno != ENOENT)
		return hfc_fail(error, -errno, "cannot read %s: %s; give another --state-dir",
				file->path, strerror(errno));

	int err = stream ? check_header(file, stream, error) : 0;
	if (!err) {
		file->seen = look(file);
		file->lines = 0;
		file->sound = false;
	}
	if (stream) {
		if (!err)
			read_changes(file, stream, visit, context);
		fclose(stream);
	}
	return err;
}

bool hfc_state_file_wants_rewrite(const struct hfc_state_file *file, size_t live)
{
	return !file->sound || file->lines > 2 * live + SPARE_LINES;
}

/* Errors stick to the stream, for finish() to find. */
static void write_line(FILE *stream, const json_t *value)
{
	json_dumpf(value, stream, JSON_COMPACT);
	fputc('\n', stream);
}

static int finish(FILE *stream)
{
	int err = fflush(stream) || ferror(stream) || fdatasync(fileno(stream)) ? -errno : 0;
	fclose(stream);
	return err;
}

static int concluded(struct hfc_state_file *file, int err)
{
	if (err)
		hfc_log_limited(HFC_LOG_ERROR, "cannot save policy in %s: %s", file->path,
				strerror(-err));
	file->seen = look(file);
	file->sound = !err;
	return err;
}

int hfc_state_file_rewrite(struct hfc_state_file *file, json_t *(*next)(void *context),
			   void *context)
{
	int directory = file->directory_fd;
	g_autofree char *draft = g_strconcat(file->name, ".new", NULL);
	unlinkat(directory, draft, 0);
	FILE *stream = open_stream(file, draft, O_WRONLY | O_CREAT | O_EXCL);
	if (!stream)
		return concluded(file, -errno);

	json_auto_t *header =
		json_pack("{si ss}", "hfcachePolicyVersion", VERSION, "origin", file->origin_name);
	write_line(stream, header);
	file->lines = 0;
	for (json_t *change; (change = next(context)); json_decref(change)) {
		write_line(stream, change);
		file->lines++;
	}

	int err = finish(stream);
	if (!err && (renameat(directory, draft, directory, file->name) || fsync(directory)))
		err = -errno;
	return concluded(file, err);
}

int hfc_state_file_append(struct hfc_state_file *file, const json_t *change)
{
	FILE *stream = open_stream(file, file->name, O_WRONLY | O_APPEND);
	if (!stream)
		return concluded(file, -errno);
	write_line(stream, change);
	file->lines++;
	return concluded(file, finish(stream));
}
