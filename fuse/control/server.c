#include "fuse/control/server.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/base/clock.h"
#include "core/base/lock.h"
#include "core/base/pool.h"
#include "core/protocol/descriptor_passing.h"
#include "fuse/control/socket.h"

static constexpr unsigned MAX_CLIENTS = 128;
static constexpr unsigned THREADS_PER_POOL = 8;
static constexpr int64_t CLIENT_TIMEOUT = 10 * HFC_SECOND;
static constexpr int64_t ACCEPT_RETRY_DELAY = 10 * HFC_MILLISECOND;
static_assert(2 * THREADS_PER_POOL < MAX_CLIENTS, "evict_client() needs a client without a task");

/* Untrusted users together get 5% of one core, after a burst of this much CPU time. */
static constexpr int64_t UNTRUSTED_WALL_TIME_PER_CPU_TIME = 20;
static constexpr int64_t UNTRUSTED_CPU_BURST = 200 * HFC_MILLISECOND;

/* What is to be done next for a client. */
enum client_stage : uint8_t {
	STAGE_RECEIVE,
	STAGE_LOOK_UP_USER,
	STAGE_EXECUTE,
	STAGE_RESPOND,
	STAGE_SEND_REST,
};

/* Has no queue: a client that finds every thread busy waits in its stage, and can time out. */
struct task_pool {
	struct hfc_pool *threads;
	unsigned task_count;
};

struct client {
	struct hfc_control_server *server;
	int fd;
	struct ucred peer;
	int64_t deadline;
	struct task_pool *task_pool; /* set while a task owns the fields after `is_task_done` */
	_Atomic bool is_task_done;

	enum client_stage stage;
	GString *line;
	enum hfc_access_level access_level;
	struct hfc_control_response response;
	size_t sent_length;
};

struct hfc_control_server {
	struct hfc_control_parameters parameters;
	pthread_t thread;
	int wakeup_fd;
	_Atomic bool is_stopping;
	GPtrArray *clients; /* oldest first */
	struct task_pool user_lookups, slow_requests;

	pthread_mutex_t throttle_lock;
	int64_t throttled_until; /* untrusted requests are rejected before this time */
};

static void free_client(void *argument)
{
	g_autofree struct client *client = argument;
	close(client->fd);
	g_string_free(client->line, true);
	g_clear_pointer(&client->response.body, g_bytes_unref);
	for (int i = 0; client->response.owns_fds && i < client->response.fd_count; i++)
		close(client->response.fds[i]);
}

/* A container's uid need not be in the daemon's user database, so the peer's groups count too. */
static enum hfc_access_level get_peer_access_level(const struct client *client)
{
	const struct hfc_control_parameters *parameters = &client->server->parameters;
	if (hfc_is_daemon_owner(client->peer.uid))
		return HFC_ACCESS_OWNER;
	if (hfc_has_peer_group(client->fd, parameters->groups.writer))
		return HFC_ACCESS_WRITER;
	if (hfc_has_peer_group(client->fd, parameters->groups.trusted))
		return HFC_ACCESS_TRUSTED;
	return parameters->admits_untrusted ? HFC_ACCESS_USER : HFC_ACCESS_NONE;
}

/* Whether the user database could raise the client's access level. */
static bool needs_user_lookup(const struct client *client)
{
	struct hfc_trusted_groups groups = client->server->parameters.groups;
	return (client->access_level < HFC_ACCESS_WRITER &&
		groups.writer != HFC_NO_TRUSTED_GROUP) ||
	       (client->access_level < HFC_ACCESS_TRUSTED &&
		groups.trusted != HFC_NO_TRUSTED_GROUP);
}

static void look_up_user(struct client *client)
{
	struct hfc_trusted_groups groups = client->server->parameters.groups;
	if (hfc_is_group_member(client->peer.uid, groups.writer))
		client->access_level = HFC_ACCESS_WRITER;
	else if (hfc_is_group_member(client->peer.uid, groups.trusted))
		client->access_level = HFC_ACCESS_TRUSTED;
	client->stage = STAGE_EXECUTE;
}

static bool is_throttled(struct hfc_control_server *server)
{
	HFC_LOCKED(&server->throttle_lock);
	return server->throttled_until > hfc_now();
}

static void charge_untrusted_cpu_time(struct hfc_control_server *server, int64_t cpu_time)
{
	int64_t burst_start = hfc_now() - UNTRUSTED_CPU_BURST * UNTRUSTED_WALL_TIME_PER_CPU_TIME;
	HFC_LOCKED(&server->throttle_lock);
	server->throttled_until = MAX(server->throttled_until, burst_start) +
				  cpu_time * UNTRUSTED_WALL_TIME_PER_CPU_TIME;
}

/* A report takes the filesystem's locks, so untrusted users are rate-limited. */
static void execute_request(struct client *client)
{
	struct hfc_control_server *server = client->server;
	bool is_limited = client->access_level < HFC_ACCESS_TRUSTED;
	client->stage = STAGE_RESPOND;
	if (is_limited && is_throttled(server)) {
		client->response.body =
			hfc_format_control_message("error", "too many requests; try again");
		return;
	}

	int64_t start_cpu_time = hfc_clock(CLOCK_THREAD_CPUTIME_ID);
	client->response = hfc_handle_control_request(server->parameters.backend, client->line->str,
						      client->access_level, client->peer.pid);
	if (is_limited)
		charge_untrusted_cpu_time(server,
					  hfc_clock(CLOCK_THREAD_CPUTIME_ID) - start_cpu_time);
}

static void run_task(void *argument)
{
	struct client *client = argument;
	int wakeup_fd = client->server->wakeup_fd;
	(client->stage == STAGE_LOOK_UP_USER ? look_up_user : execute_request)(client);
	client->is_task_done = true; /* the I/O thread may free `client` from here on */
	eventfd_write(wakeup_fd, 1);
}

static void try_start_task(struct task_pool *pool, struct client *client)
{
	if (pool->task_count == THREADS_PER_POOL)
		return;
	pool->task_count++;
	client->task_pool = pool;
	client->is_task_done = false;
	hfc_pool_submit(pool->threads, run_task, client);
}

static void collect_finished_task(struct client *client)
{
	if (!client->task_pool || !client->is_task_done)
		return;
	client->task_pool->task_count--;
	client->task_pool = nullptr;
	client->deadline = hfc_now() + CLIENT_TIMEOUT;
}

/* The next four functions return whether `client` stays open. */
static bool receive_request(struct client *client)
{
	char buffer[4096];
	ssize_t length = recv(client->fd, buffer, sizeof(buffer), 0);
	if (length <= 0)
		return length < 0 && errno == EAGAIN;
	const char *newline = memchr(buffer, '\n', length);
	g_string_append_len(client->line, buffer, newline ? newline - buffer : length);
	if (newline) {
		client->access_level = get_peer_access_level(client);
		client->stage = needs_user_lookup(client) ? STAGE_LOOK_UP_USER : STAGE_EXECUTE;
	}
	return client->line->len < HFC_CONTROL_LINE_MAX;
}

static bool continue_response(struct client *client)
{
	size_t size;
	const char *body = g_bytes_get_data(client->response.body, &size);
	ssize_t length = send(client->fd, body + client->sent_length, size - client->sent_length,
			      MSG_NOSIGNAL);
	if (length < 0)
		return errno == EAGAIN;
	client->sent_length += length;
	return client->sent_length < size;
}

static bool start_response(struct client *client)
{
	const struct hfc_control_response *response = &client->response;
	client->stage = STAGE_SEND_REST;
	if (response->forwarded)
		client->server->parameters.forward_request(response->forwarded, client->fd);
	if (!response->fd_count)
		return response->body && continue_response(client);

	struct iovec body;
	body.iov_base = (void *)g_bytes_get_data(response->body, &body.iov_len);
	hfc_send_with_fds(client->fd, &body, 1, response->fds, response->fd_count, 0);
	return false;
}

/* Takes a client that has no task through as many stages as need no waiting. */
static bool serve_client(struct client *client, bool is_socket_ready)
{
	struct hfc_control_server *server = client->server;
	if (client->stage == STAGE_RECEIVE && is_socket_ready && !receive_request(client))
		return false;
	switch (client->stage) {
	case STAGE_LOOK_UP_USER:
		try_start_task(&server->user_lookups, client);
		return true;
	case STAGE_EXECUTE:
		if (hfc_is_slow_control_request(client->line->str, client->access_level)) {
			try_start_task(&server->slow_requests, client);
			return true;
		}
		execute_request(client);
		return start_response(client);
	case STAGE_RESPOND:
		return start_response(client);
	case STAGE_SEND_REST:
		return !is_socket_ready || continue_response(client);
	default:
		return true;
	}
}

/* Closes the oldest connection of the user with the most, so that no user can starve another. */
static void evict_client(GPtrArray *clients)
{
	struct client **entries = (struct client **)clients->pdata;
	unsigned victim_index = 0, max_count = 0;
	for (unsigned i = 0; i < clients->len; i++) {
		unsigned count = 0;
		for (unsigned j = i; j < clients->len; j++)
			count += entries[j]->peer.uid == entries[i]->peer.uid;
		if (count > max_count && !entries[i]->task_pool) {
			max_count = count;
			victim_index = i;
		}
	}
	g_ptr_array_remove_index(clients, victim_index);
}

static void accept_client(struct hfc_control_server *server, int listen_fd)
{
	int fd = accept4(listen_fd, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
	if (fd < 0) {
		hfc_sleep(ACCEPT_RETRY_DELAY); /* after EMFILE, poll() would return at once */
		return;
	}
	struct client *client = g_new(struct client, 1);
	*client = (struct client){
		.server = server,
		.fd = fd,
		.peer = hfc_get_peer_credentials(fd),
		.deadline = hfc_now() + CLIENT_TIMEOUT,
		.line = g_string_new(nullptr),
	};
	if (!serve_client(client, true)) {
		free_client(client);
		return;
	}
	if (server->clients->len == MAX_CLIENTS)
		evict_client(server->clients);
	g_ptr_array_add(server->clients, client);
}

static struct pollfd make_poll_entry(const struct client *client)
{
	if (!client->task_pool && client->stage == STAGE_RECEIVE)
		return (struct pollfd){client->fd, POLLIN, 0};
	if (!client->task_pool && client->stage == STAGE_SEND_REST)
		return (struct pollfd){client->fd, POLLOUT, 0};
	return (struct pollfd){.fd = -1};
}

/* `poll_entries` has an element for each client. The oldest clients get the free threads. */
static void serve_clients(GPtrArray *clients, const struct pollfd *poll_entries)
{
	for (unsigned i = 0; i < clients->len; i++)
		collect_finished_task(clients->pdata[i]);
	for (unsigned i = 0; i < clients->len; poll_entries++) {
		struct client *client = clients->pdata[i];
		bool stays_open =
			client->task_pool || (serve_client(client, poll_entries->revents) &&
					      (client->task_pool || hfc_now() <= client->deadline));
		if (stays_open)
			i++;
		else
			g_ptr_array_remove_index(clients, i);
	}
}

static void *run_server(void *argument)
{
	constexpr unsigned LISTENER_COUNT = 2;
	constexpr unsigned FIRST_CLIENT = 1 + LISTENER_COUNT;
	struct hfc_control_server *server = argument;
	const int *listen_fds = server->parameters.listen_fds;
	GPtrArray *clients = server->clients;
	pthread_setname_np(pthread_self(), "hfcache-control");
	while (!server->is_stopping) {
		struct pollfd fds[FIRST_CLIENT + MAX_CLIENTS] = {{listen_fds[0], POLLIN, 0},
								 {listen_fds[1], POLLIN, 0},
								 {server->wakeup_fd, POLLIN, 0}};
		for (unsigned i = 0; i < clients->len; i++)
			fds[FIRST_CLIENT + i] = make_poll_entry(clients->pdata[i]);
		poll(fds, FIRST_CLIENT + clients->len, clients->len ? 1000 : -1);

		if (fds[LISTENER_COUNT].revents)
			eventfd_read(server->wakeup_fd, &(eventfd_t){});
		serve_clients(clients, fds + FIRST_CLIENT);
		for (unsigned i = 0; i < LISTENER_COUNT && !server->is_stopping; i++)
			if (fds[i].revents)
				accept_client(server, listen_fds[i]);
	}
	return nullptr;
}

static void free_server(struct hfc_control_server *server)
{
	hfc_pool_free(server->user_lookups.threads);
	hfc_pool_free(server->slow_requests.threads);
	g_ptr_array_unref(server->clients);
	if (server->wakeup_fd >= 0)
		close(server->wakeup_fd);
	g_free(server);
}

int hfc_start_control_server(const struct hfc_control_parameters *parameters,
			     struct hfc_control_server **result, struct hfc_error *error)
{
	struct hfc_control_server *server = g_new(struct hfc_control_server, 1);
	*server = (struct hfc_control_server){
		.parameters = *parameters,
		.clients = g_ptr_array_new_with_free_func(free_client),
		.user_lookups.threads = hfc_pool_new("hfc-user-lookup", THREADS_PER_POOL),
		.slow_requests.threads = hfc_pool_new("hfc-command", THREADS_PER_POOL),
		.throttle_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	server->wakeup_fd = eventfd(0, EFD_CLOEXEC);
	int err = server->wakeup_fd < 0
			  ? errno
			  : pthread_create(&server->thread, nullptr, run_server, server);
	if (err) {
		free_server(server);
		return hfc_fail(error, -err, "cannot serve the control socket: %s", strerror(err));
	}
	*result = server;
	return 0;
}

bool hfc_stop_control_server(struct hfc_control_server *server, int64_t deadline)
{
	server->is_stopping = true;
	eventfd_write(server->wakeup_fd, 1);
	pthread_join(server->thread, nullptr);
	if (!hfc_pool_drain(server->slow_requests.threads, deadline) ||
	    !hfc_pool_drain(server->user_lookups.threads, deadline))
		return false;

	/* A request that has been executed gets its response, so that its client does not repeat
	 * it. */
	for (unsigned i = 0; i < server->clients->len; i++) {
		struct client *client = server->clients->pdata[i];
		if (client->stage == STAGE_RESPOND)
			start_response(client);
	}
	free_server(server);
	return true;
}
