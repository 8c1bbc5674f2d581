/* A scratch directory as the working directory, with a directory origin at origin/ in it. */
#pragma once

#include <criterion/criterion.h>
#include <glib.h>

#include "core/origin/origin.h"

extern struct hfc_origin *origin;

void enter_scratch_origin(void);
void leave_scratch_origin(void);

/* These work behind the origin's back, on paths in it. */
void make_directories(const char *path);
void put_file(const char *path, const void *bytes, size_t length);
void move(const char *from, const char *to);
void erase(const char *path);
