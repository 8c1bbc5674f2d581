#include "fuse/preload/credentials.h"

#include "core/client/connection.h"
#include "fuse/preload/vfork.h"

/* Covers the user and group ids, but not the supplementary groups. */
static unsigned long hash_credentials()
{
	id_t ids[6] = {};
	getresuid(&ids[0], &ids[1], &ids[2]);
	getresgid(&ids[3], &ids[4], &ids[5]);
	unsigned long hash = 1;
	for (size_t i = 0; i < 6; i++)
		hash = (hash ^ ids[i]) * 0x9e3779b97f4a7c15;
	return hash;
}

/* Each detachment leaves address space reserved, so a call that changes nothing causes none. */
static void handle_credential_change(unsigned long old_hash)
{
	if (old_hash != hash_credentials() && !hfc_in_vfork_child())
		hfc_detach_untrusted_connections();
}

long hfc_make_credential_syscall(long number, const long arguments[static 3])
{
	unsigned long old_hash = number == SYS_setgroups ? 0 : hash_credentials();
	long result = LIBC(syscall)(number, arguments[0], arguments[1], arguments[2]);
	if (!result)
		handle_credential_change(old_hash);
	return result;
}

#define INTERPOSE(name, old_hash, parameters, ...)                                                 \
	static int our_##name parameters                                                           \
	{                                                                                          \
		unsigned long hash = old_hash;                                                     \
		int result = LIBC(name)(__VA_ARGS__);                                              \
		if (!result)                                                                       \
			handle_credential_change(hash);                                            \
		return result;                                                                     \
	}                                                                                          \
	EXPORT(our_##name, name)

#define INTERPOSE_ID_CALL(name, ...) INTERPOSE(name, hash_credentials(), __VA_ARGS__)

INTERPOSE_ID_CALL(setuid, (id_t id), id);
INTERPOSE_ID_CALL(setgid, (id_t id), id);
INTERPOSE_ID_CALL(seteuid, (id_t id), id);
INTERPOSE_ID_CALL(setegid, (id_t id), id);
INTERPOSE_ID_CALL(setreuid, (id_t real, id_t effective), real, effective);
INTERPOSE_ID_CALL(setregid, (id_t real, id_t effective), real, effective);
INTERPOSE_ID_CALL(setresuid, (id_t real, id_t effective, id_t saved), real, effective, saved);
INTERPOSE_ID_CALL(setresgid, (id_t real, id_t effective, id_t saved), real, effective, saved);
INTERPOSE(setgroups, 0, (size_t count, const gid_t *groups), count, groups);
INTERPOSE(initgroups, 0, (const char *user, gid_t group), user, group);
