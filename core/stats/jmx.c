/* The answers of a region server's /jmx servlet, for the one bean with the cache's metrics. */
#include "core/stats/reports.h"

#define DOMAIN_NAME "Hadoop"
#define BEAN DOMAIN_NAME ":service=HBase,name=RegionServer,sub=Server"

enum {
	OK = 200,
	BAD_REQUEST = 400,
	NOT_FOUND = 404,
};

enum match {
	MALFORMED,
	DIFFERS,
	MATCHES,
};

static const char *const properties[][2] = {
	{"service", "HBase"}, {"name", "RegionServer"}, {"sub", "Server"}};

static bool has_property(const char *key, const char *pattern)
{
	for (size_t i = 0; i < G_N_ELEMENTS(properties); i++)
		if (!strcmp(key, properties[i][0]))
			return g_pattern_match_simple(pattern, properties[i][1]);
	return false;
}

/* As Java's ObjectName: keys in any order, wildcards in values, and "*" for any further keys. */
static enum match match_name(const char *pattern)
{
	g_auto(GStrv) halves = g_strsplit(*pattern ? pattern : "*:*", ":", 2);
	if (!halves[1] || !*halves[1] || !g_utf8_validate(pattern, -1, NULL))
		return MALFORMED;

	g_auto(GStrv) terms = g_strsplit(halves[1], ",", -1);
	bool open = false, agrees = g_pattern_match_simple(halves[0], DOMAIN_NAME);
	size_t keys = 0;
	for (char **term = terms; *term; term++) {
		char *value = *term;
		const char *key = strsep(&value, "=");
		if (!value && !strcmp(key, "*")) {
			open = true;
			continue;
		}
		if (!value || !*key)
			return MALFORMED;
		agrees &= has_property(key, value);
		keys++;
	}
	return agrees && (open || keys == G_N_ELEMENTS(properties)) ? MATCHES : DIFFERS;
}

static json_t *failure(const char *message)
{
	return json_pack("{ss ss}", "result", "ERROR", "message", message);
}

static json_t *attributes_of(const struct hfc_snapshot *snapshot)
{
	json_t *attributes = json_pack("{ss ss*}", "tag.Context", "regionserver", "tag.Hostname",
				       g_get_host_name());
	json_object_update_new(attributes, hfc_report_stats(snapshot));
	return attributes;
}

/* Keeps the attributes that one of the regular expressions in `list`, apart by commas, matches. */
static bool select_attributes(json_t *attributes, const char *list)
{
	/* The limit keeps a pattern that backtracks without end from holding the server. */
	g_autofree char *choices = g_strdelimit(g_strdup(list), ",", '|');
	g_autofree char *pattern = g_strdup_printf("(*LIMIT_MATCH=10000)^(?:%s)$", choices);
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
	if (!regex)
		return false;

	const char *name;
	json_t *value;
	void *next;
	json_object_foreach_safe(attributes, next, name,
				 value) if (!g_regex_match(regex, name, 0, NULL))
		json_object_del(attributes, name);
	return true;
}

int hfc_report_jmx(const struct hfc_snapshot *snapshot, const char *query, const char *get,
		   json_t **answer)
{
	g_auto(GStrv) parts = get ? g_strsplit(get, "::", -1) : NULL;
	if (parts && (g_strv_length(parts) != 2 || !*parts[1])) {
		*answer = failure("get must be BEAN::ATTRIBUTE");
		return BAD_REQUEST;
	}
	enum match match = match_name(parts ? parts[0] : query ? query : "");
	if (match != MATCHES) {
		*answer = match == DIFFERS ? json_pack("{s[]}", "beans")
					   : failure("a bean's name must be DOMAIN:KEY=VALUE,...");
		return match == DIFFERS ? OK : BAD_REQUEST;
	}

	json_auto_t *attributes = attributes_of(snapshot);
	if (parts && !select_attributes(attributes, parts[1])) {
		*answer = failure("attributes must be names or regular expressions");
		return BAD_REQUEST;
	}
	bool found = json_object_size(attributes);
	json_t *bean = json_pack("{ss ss}", "name", BEAN, "modelerType", "RegionServer,sub=Server");
	json_object_update_new(bean,
			       found ? json_incref(attributes) : failure("no such attribute"));
	*answer = json_pack("{s[o]}", "beans", bean);
	return found ? OK : NOT_FOUND;
}
