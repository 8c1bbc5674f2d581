#include "fuse/worker/worker_protocol.h"

#include <errno.h>
#include <unistd.h>

#include "core/base/memory.h"
#include "core/protocol/descriptor_passing.h"

static constexpr uint32_t PROTOCOL_VERSION = 1;

/* A message on the socket is this header, followed by its text without a NUL. */
struct message_header {
	uint64_t type, value;
};

int hfc_send_worker_message(int socket_fd, enum hfc_message_type type, uint64_t value, int fd,
			    const char *text)
{
	size_t text_length = text ? strlen(text) : 0;
	if (text_length >= HFC_MESSAGE_TEXT_SIZE)
		return -EMSGSIZE;
	struct message_header header = {type, value};
	struct iovec parts[] = {{&header, sizeof(header)}, {(void *)text, text_length}};
	return hfc_send_with_fds(socket_fd, parts, G_N_ELEMENTS(parts), &fd, fd >= 0, 0);
}

bool hfc_receive_worker_message(int socket_fd, struct hfc_worker_message *message)
{
	struct message_header header;
	struct iovec parts[] = {{&header, sizeof(header)},
				{message->text, sizeof(message->text) - 1}};
	message->fd = -1;

	/* If the peer died with unread messages, one ECONNRESET precedes those that it had sent. */
	ssize_t length;
	do
		length =
			hfc_receive_with_fds(socket_fd, parts, G_N_ELEMENTS(parts), &message->fd, 1)
				.length;
	while (length == -ECONNRESET);
	if (length < (ssize_t)sizeof(header))
		return false;

	message->type = header.type;
	message->value = header.value;
	message->text[length - sizeof(header)] = '\0';
	return true;
}

/* Each parameter's key, GVariant format and field. Other builds depend on the first two. */
#define FOR_EACH_PARAMETER(X)                                                                      \
	X("link", "i", socket_fd)                                                                  \
	X("occasion", "u", reason)                                                                 \
	X("mount-id", "t", mount_id)                                                               \
	X("mounted-at", "x", start_time)                                                           \
	X("restarts", "t", restart_count)                                                          \
	X("reloads", "t", reload_count)                                                            \
	X("origin", "^&ay", origin_name)                                                           \
	X("mountpoint", "^&ay", mountpoint)                                                        \
	X("settings", "^&ay", settings)                                                            \
	X("former-settings", "^&ay", previous_settings)                                            \
	X("directory", "^&ay", working_directory)                                                  \
	X("arguments", "^a&ay", arguments)

int hfc_write_startup_parameters(const struct hfc_startup_parameters *parameters)
{
	g_auto(GVariantDict) dictionary = G_VARIANT_DICT_INIT(nullptr);
	g_variant_dict_insert(&dictionary, "version", "u", PROTOCOL_VERSION);
#define INSERT(key, format, field)                                                                 \
	g_variant_dict_insert(&dictionary, key, format, parameters->field);
	FOR_EACH_PARAMETER(INSERT)
	g_variant_dict_insert_value(&dictionary, "inherited",
				    g_variant_new_fixed_array(G_VARIANT_TYPE("(tx)"),
							      parameters->inherited,
							      parameters->inherited_count,
							      sizeof(*parameters->inherited)));
	g_autoptr(GVariant) serialized = g_variant_ref_sink(g_variant_dict_end(&dictionary));

	ssize_t size = g_variant_get_size(serialized);
	int fd = hfc_memory_create("hfcache-startup", size);
	if (fd < 0 || write(fd, g_variant_get_data(serialized), size) == size)
		return fd;
	close(fd);
	return -ENOMEM;
}

int hfc_read_startup_parameters(int fd, struct hfc_startup_parameters *parameters,
				struct hfc_error *error)
{
	static GVariant *dictionary; /* never freed: `parameters` points into it */
	*parameters = (struct hfc_startup_parameters){.socket_fd = -1};
	g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, nullptr);
	g_autoptr(GBytes) bytes = file ? g_mapped_file_get_bytes(file) : g_bytes_new(nullptr, 0);
	dictionary = g_variant_new_from_bytes(G_VARIANT_TYPE_VARDICT, bytes, false);

	uint32_t version;
	if (!g_variant_lookup(dictionary, "version", "u", &version))
		return hfc_fail(error, -EINVAL, "only 'hfcache mount' or 'serve' starts a worker");
	bool is_complete = true;
#define LOOK_UP(key, format, field)                                                                \
	is_complete &= g_variant_lookup(dictionary, key, format, &parameters->field);
	FOR_EACH_PARAMETER(LOOK_UP)
	g_autoptr(GVariant) inherited =
		g_variant_lookup_value(dictionary, "inherited", G_VARIANT_TYPE("a(tx)"));
	if (version != PROTOCOL_VERSION || !is_complete || !inherited)
		return hfc_fail(error, -EPROTO,
				"the installed hfcache cannot take over from the running version; "
				"unmount, and mount again");
	parameters->inherited = g_variant_get_fixed_array(inherited, &parameters->inherited_count,
							  sizeof(*parameters->inherited));
	return 0;
}
