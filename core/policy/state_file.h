/*
 * The file in the state directory that holds one origin's policy: a line of JSON that gives the
 * version, then a line for each change. A change counts once its line is whole, so each is atomic
 * and costs the same however many came before. Several mounts of one origin may share the file.
 * The caller serializes its own calls.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "core/base/error.h"

struct hfc_state_file;

/* Makes the state directory if need be, but not yet the file. */
int hfc_state_file_open(const char *state_dir, const char *origin_name,
			struct hfc_state_file **file, struct hfc_error *error);
void hfc_state_file_close(struct hfc_state_file *file);

/* Keeps other processes out. Hold it around the calls below. */
void hfc_state_file_lock(struct hfc_state_file *file);
void hfc_state_file_unlock(struct hfc_state_file *file);

/* Whether the file differs from what this process last read or wrote. */
bool hfc_state_file_has_news(const struct hfc_state_file *file);

typedef void hfc_state_file_visitor(void *context, json_t *change);
int hfc_state_file_replay(struct hfc_state_file *file, hfc_state_file_visitor *visit, void *context,
			  struct hfc_error *error);

/* Whether to rewrite before appending: it is absent, damaged, or far longer than `live` lines. */
bool hfc_state_file_wants_rewrite(const struct hfc_state_file *file, size_t live);

/* Replaces the file, atomically, with the changes that `next` gives away until it returns NULL. */
int hfc_state_file_rewrite(struct hfc_state_file *file, json_t *(*next)(void *context),
			   void *context);

/* The change is on disk when this returns. */
int hfc_state_file_append(struct hfc_state_file *file, const json_t *change);
