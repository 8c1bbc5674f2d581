#include "core/origin/hdfs/listing.h"

#include <errno.h>
#include <sys/stat.h>

struct listing {
	hfc_hdfs_visitor *visit;
	void *context;
	GString *last; /* name */
	bool more;
};

static int visit_page(struct listing *listing, json_t *page, struct hfc_error *error)
{
	json_t *entries;
	json_int_t remaining;
	if (json_unpack(page, "{s:{s:{s:{s:o}}, s:I}}", "DirectoryListing", "partialListing",
			"FileStatuses", "FileStatus", &entries, "remainingEntries", &remaining))
		return hfc_fail(error, -EIO, "the server's DirectoryListing lacks a field");
	listing->more = remaining > 0 && json_array_size(entries);

	for (size_t i = 0; i < json_array_size(entries); i++) {
		struct hfc_hdfs_status status;
		if (hfc_hdfs_parse_status(json_array_get(entries, i), &status))
			return hfc_fail(error, -EIO, "the server's FileStatus lacks a field");
		if (!*status.name)
			return -ENOTDIR;
		g_string_assign(listing->last, status.name);
		if (!S_ISLNK(status.mode) && listing->visit(listing->context, &status)) {
			listing->more = false;
			break;
		}
	}
	return 0;
}

int hfc_hdfs_list(struct hfc_webhdfs *web, const char *path, hfc_hdfs_visitor *visit, void *context,
		  struct hfc_hdfs_effort *effort)
{
	g_autoptr(GString) last = g_string_new(NULL);
	struct listing listing = {visit, context, last, true};
	while (listing.more) {
		g_autofree char *after = g_strdup(last->str);
		g_autofree char *escaped = g_uri_escape_string(after, NULL, false);
		g_autofree char *query =
			g_strconcat("op=LISTSTATUS_BATCH&startafter=", escaped, NULL);
		json_auto_t *page = NULL;
		hfc_webhdfs_begin(web, effort);
		int err = hfc_webhdfs_call(web, path, query, effort, &page);
		if (err || (err = visit_page(&listing, page, &effort->error)))
			return err;
		if (listing.more && g_str_equal(after, last->str))
			return hfc_fail(&effort->error, -EIO,
					"the server gives the first page of a listing again");
	}
	return 0;
}
