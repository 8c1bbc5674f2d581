#include "core/origin/hdfs/xattrs.h"

#include <errno.h>
#include <string.h>

/* All are fetched, as HDFS reports a missing one no differently from a fault. */
#define ALL_XATTRS "op=GETXATTRS&encoding=base64"
#define SHOWN_PREFIX "user."

static ssize_t hand_over(const void *bytes, size_t length, void *to, size_t room)
{
	if (room && length > room)
		return -ERANGE;
	if (room && length)
		memcpy(to, bytes, length);
	return length;
}

static const char *text_at(json_t *array, size_t index, const char *key)
{
	const char *text = json_string_value(json_object_get(json_array_get(array, index), key));
	return text ? text : "";
}

ssize_t hfc_hdfs_getxattr(struct hfc_webhdfs *web, const char *path, const char *name, void *value,
			  size_t room, struct hfc_hdfs_effort *effort)
{
	/* The kernel and `ls` ask for ACLs and labels, which HDFS never shows as xattrs. */
	if (!g_str_has_prefix(name, SHOWN_PREFIX))
		return -ENODATA;
	json_auto_t *json = NULL;
	int err = hfc_webhdfs_call(web, path, ALL_XATTRS, effort, &json);
	json_t *xattrs = json_object_get(json, "XAttrs");
	for (size_t i = 0; i < json_array_size(xattrs); i++) {
		if (!g_str_equal(text_at(xattrs, i, "name"), name))
			continue;
		const char *text = text_at(xattrs, i, "value");
		gsize length = 0;
		g_autofree guchar *bytes =
			g_str_has_prefix(text, "0s") ? g_base64_decode(text + 2, &length) : NULL;
		return hand_over(bytes, length, value, room);
	}
	return err ? err : -ENODATA;
}

ssize_t hfc_hdfs_listxattr(struct hfc_webhdfs *web, const char *path, char *names, size_t room,
			   struct hfc_hdfs_effort *effort)
{
	json_auto_t *json = NULL;
	int err = hfc_webhdfs_call(web, path, ALL_XATTRS, effort, &json);
	json_t *xattrs = json_object_get(json, "XAttrs");
	g_autoptr(GString) list = g_string_new(NULL);
	for (size_t i = 0; i < json_array_size(xattrs); i++) {
		const char *name = text_at(xattrs, i, "name");
		if (g_str_has_prefix(name, SHOWN_PREFIX))
			g_string_append_len(list, name, strlen(name) + 1);
	}
	return err ? err : hand_over(list->str, list->len, names, room);
}
