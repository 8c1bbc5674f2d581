/* One HTTP GET at a time, on pooled connections. Any thread may call. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/base/error.h"

struct hfc_http_client;

struct hfc_http_request {
	const char *url;
	int64_t deadline;
	bool negotiate; /* offer Kerberos credentials */
	void *bytes;	/* if set, takes the body of a 200, which is otherwise JSON */
	size_t room;
};

struct hfc_http_reply {
	long status;
	json_t *json; /* NULL if the body was something else */
	char *location;
	size_t length; /* what went to the request's `bytes` */
	bool wants_kerberos;
};

/* `ca_file` is PEM, or NULL for the system's authorities. */
struct hfc_http_client *hfc_http_new(const char *ca_file);
void hfc_http_free(struct hfc_http_client *http);

/*
 * Returns 0 whatever the reply's status; -EAGAIN if there was none but may be another time; or
 * else -EIO. The message never quotes the URL, which may hold a token.
 */
int hfc_http_get(struct hfc_http_client *http, const struct hfc_http_request *request,
		 struct hfc_http_reply *reply, struct hfc_error *error);
void hfc_http_reply_clear(struct hfc_http_reply *reply);

typedef struct hfc_http_reply hfc_http_reply;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(hfc_http_reply, hfc_http_reply_clear)
