/* Paths in the origin, where "" is the root. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* If `path` is `directory` or lies beneath it, returns the rest of it, else NULL. */
const char *hfc_path_below(const char *path, const char *directory);

/* Cuts the last name off, in place. Returns false if `path` was the root. */
bool hfc_path_ascend(char *path);

/*
 * Spells any path as UTF-8 on one line, as getfattr does: backslashes, control characters and stray
 * bytes become \ooo, and the root is ".". Free the results with g_free().
 */
char *hfc_path_quote(const char *path);
char *hfc_path_unquote(const char *text);

/* A tree whose keys are paths. It owns neither keys nor values. */
GTree *hfc_path_tree_new(void);

/* The values at `directory` and beneath it. Takes time in proportion to their number. */
GPtrArray *hfc_path_tree_beneath(GTree *tree, const char *directory);
