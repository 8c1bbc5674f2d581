#include "core/policy/paths.h"

#include <string.h>

const char *hfc_path_below(const char *path, const char *directory)
{
	size_t length = strlen(directory);
	if (strncmp(path, directory, length) != 0)
		return NULL;
	if (!length || !path[length])
		return path + length;
	return path[length] == '/' ? path + length + 1 : NULL;
}

bool hfc_path_ascend(char *path)
{
	if (!*path)
		return false;
	char *slash = strrchr(path, '/');
	*(slash ? slash : path) = '\0';
	return true;
}

char *hfc_path_quote(const char *path)
{
	GString *text = g_string_new(*path ? "" : ".");
	while (*path) {
		gunichar character = g_utf8_get_char_validated(path, -1);
		if (!g_unichar_validate(character) || g_unichar_iscntrl(character) ||
		    *path == '\\') {
			g_string_append_printf(text, "\\%03o", (unsigned char)*path++);
		} else {
			g_string_append_unichar(text, character);
			path = g_utf8_next_char(path);
		}
	}
	return g_string_free(text, false);
}

char *hfc_path_unquote(const char *text)
{
	return g_strcompress(strcmp(text, ".") ? text : "");
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(a, b);
}

GTree *hfc_path_tree_new(void)
{
	return g_tree_new(compare_paths);
}

GPtrArray *hfc_path_tree_beneath(GTree *tree, const char *directory)
{
	GPtrArray *values = g_ptr_array_new();
	void *own = g_tree_lookup(tree, directory);
	if (own)
		g_ptr_array_add(values, own);

	g_autofree char *prefix = g_strconcat(directory, *directory ? "/" : "", NULL);
	for (GTreeNode *node = g_tree_upper_bound(tree, prefix);
	     node && g_str_has_prefix(g_tree_node_key(node), prefix); node = g_tree_node_next(node))
		g_ptr_array_add(values, g_tree_node_value(node));
	return values;
}
