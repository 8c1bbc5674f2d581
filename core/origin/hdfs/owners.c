#include "core/origin/hdfs/owners.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>

#include "core/base/lock.h"

enum {
	NOBODY = 65534,
	MOST_ENTRY_BYTES = 16 << 20, /* a group's entry lists its members */
};

/* As getpwnam_r(), giving only the id. */
typedef int lookup(const char *name, char *room, size_t size, id_t *id);

static int look_up_user(const char *name, char *room, size_t size, id_t *id)
{
	struct passwd entry, *found;
	int err = getpwnam_r(name, &entry, room, size, &found);
	*id = found ? found->pw_uid : NOBODY;
	return err;
}

static int look_up_group(const char *name, char *room, size_t size, id_t *id)
{
	struct group entry, *found;
	int err = getgrnam_r(name, &entry, room, size, &found);
	*id = found ? found->gr_gid : NOBODY;
	return err;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool recall(GHashTable **known, const char *name, id_t *id)
{
	HFC_LOCKED(&lock);
	if (!*known)
		*known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	void *value = NULL;
	bool found = g_hash_table_lookup_extended(*known, name, NULL, &value);
	*id = GPOINTER_TO_UINT(value);
	return found;
}

static id_t id_of(GHashTable **known, lookup *look_up, const char *name)
{
	id_t id;
	if (recall(known, name, &id))
		return id;

	int err = ERANGE;
	for (size_t size = 4096; err == ERANGE && size <= MOST_ENTRY_BYTES; size *= 4) {
		char *room = g_malloc(size);
		err = look_up(name, room, size, &id);
		g_free(room);
	}
	HFC_LOCKED(&lock);
	g_hash_table_replace(*known, g_strdup(name), GUINT_TO_POINTER(id));
	return id;
}

uid_t hfc_hdfs_user_id(const char *name)
{
	static GHashTable *users;
	return id_of(&users, look_up_user, name);
}

gid_t hfc_hdfs_group_id(const char *name)
{
	static GHashTable *groups;
	return id_of(&groups, look_up_group, name);
}
