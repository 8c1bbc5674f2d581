#include "core/origin/hdfs/http.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>

#include "core/base/clock.h"

enum {
	MOST_IDLE_HANDLES = 32,
	CONNECT_SECONDS = 5,
	MOST_JSON_BYTES = 64 << 20,
};

struct hfc_http_client {
	char *ca_file;
	GAsyncQueue *idle; /* handles, each with its connections; the last used comes first */
};

struct sink {
	CURL *handle;
	const struct hfc_http_request *request;
	struct hfc_http_reply *reply;
	GString *text;
};

struct hfc_http_client *hfc_http_new(const char *ca_file)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
	struct hfc_http_client *http = g_new(struct hfc_http_client, 1);
	http->ca_file = g_strdup(ca_file);
	http->idle = g_async_queue_new_full(curl_easy_cleanup);
	return http;
}

void hfc_http_free(struct hfc_http_client *http)
{
	g_async_queue_unref(http->idle);
	g_free(http->ca_file);
	g_free(http);
	curl_global_cleanup();
}

static size_t take_body(char *bytes, size_t size, size_t length, void *context)
{
	struct sink *sink = context;
	struct hfc_http_reply *reply = sink->reply;
	curl_easy_getinfo(sink->handle, CURLINFO_RESPONSE_CODE, &reply->status);
	if (reply->status == 200 && sink->request->bytes) {
		if (length > sink->request->room - reply->length)
			return 0;
		memcpy((char *)sink->request->bytes + reply->length, bytes, length);
		reply->length += length;
	} else {
		if (length > MOST_JSON_BYTES - sink->text->len)
			return 0;
		g_string_append_len(sink->text, bytes, length);
	}
	return length;
}

static CURL *new_handle(const struct hfc_http_client *http)
{
	CURL *handle = curl_easy_init();
	curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(handle, CURLOPT_PROXY, ""); /* Hadoop ignores $http_proxy too */
	curl_easy_setopt(handle, CURLOPT_USERAGENT, "hfcache/" HFC_VERSION);
	curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
	curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 128L << 10);
	curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_body);
	if (http->ca_file) {
		curl_easy_setopt(handle, CURLOPT_CAINFO, http->ca_file);
		curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
	return handle;
}

static int explain(CURLcode code, const char *detail, struct hfc_error *error)
{
	const char *text = *detail ? detail : curl_easy_strerror(code);
	switch (code) {
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return hfc_fail(error, -EIO,
				"%s; use the name in the server's certificate, and give its "
				"authority as PEM in --hdfs-ca-file",
				text);
	case CURLE_WRITE_ERROR:
		return hfc_fail(error, -EIO, "the reply is too long");
	case CURLE_COULDNT_RESOLVE_HOST:
		return hfc_fail(error, -EAGAIN, "%s; for a nameservice, set --hadoop-conf-dir",
				text);
	default:
		return hfc_fail(error, -EAGAIN, "%s", text);
	}
}

static void describe(const struct sink *sink)
{
	struct hfc_http_reply *reply = sink->reply;
	char *location = NULL;
	long methods = 0;
	curl_easy_getinfo(sink->handle, CURLINFO_RESPONSE_CODE, &reply->status);
	curl_easy_getinfo(sink->handle, CURLINFO_REDIRECT_URL, &location);
	curl_easy_getinfo(sink->handle, CURLINFO_HTTPAUTH_AVAIL, &methods);
	reply->location = g_strdup(location);
	reply->wants_kerberos = reply->status == 401 && (methods & CURLAUTH_NEGOTIATE);
	reply->json = json_loadb(sink->text->str, sink->text->len, 0, NULL);
}

int hfc_http_get(struct hfc_http_client *http, const struct hfc_http_request *request,
		 struct hfc_http_reply *reply, struct hfc_error *error)
{
	hfc_http_reply_clear(reply);
	/* Negotiating is rare, and leaves state in a connection, so it gets a handle of its own. */
	CURL *handle = request->negotiate ? NULL : g_async_queue_try_pop(http->idle);
	if (!handle)
		handle = new_handle(http);
	if (request->negotiate) {
		curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_NEGOTIATE);
		curl_easy_setopt(handle, CURLOPT_USERPWD, ":");
	}

	g_autoptr(GString) text = g_string_new(NULL);
	struct sink sink = {handle, request, reply, text};
	char detail[CURL_ERROR_SIZE] = "";
	long milliseconds = (request->deadline - hfc_now()) / HFC_MILLISECOND;
	curl_easy_setopt(handle, CURLOPT_URL, request->url);
	curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, MAX(milliseconds, 1L));
	curl_easy_setopt(handle, CURLOPT_WRITEDATA, &sink);
	curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail);
	CURLcode code = curl_easy_perform(handle);
	curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
	if (code == CURLE_OK)
		describe(&sink);

	if (!request->negotiate && g_async_queue_length(http->idle) < MOST_IDLE_HANDLES)
		g_async_queue_push_front(http->idle, handle);
	else
		curl_easy_cleanup(handle);
	return code == CURLE_OK ? 0 : explain(code, detail, error);
}

void hfc_http_reply_clear(struct hfc_http_reply *reply)
{
	json_decref(reply->json);
	g_free(reply->location);
	*reply = (struct hfc_http_reply){0};
}
