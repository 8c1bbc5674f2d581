/* The native methods of hfcache.hadoop.Native, whose comments state the contracts. */
#include <errno.h>
#include <jni.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/client/hfcache.h"

/*
 * Heap arrays are copied through a buffer that each thread keeps. Pinning one instead would stop
 * the garbage collector for as long as the library waits for a device or for the daemon.
 */
constexpr size_t STAGING_SIZE = 1 << 20;
static pthread_key_t staging_key;

/* The order of the fields in OriginFile.toAttributes(). */
enum attribute {
	FILE_ID,
	VERSION,
	SIZE,
	MTIME,
	IS_ENCRYPTED,
	ATTRIBUTE_COUNT
};

struct path {
	char text[PATH_MAX];
};

static void *to_pointer(jlong handle)
{
	return (void *)(intptr_t)handle; // NOLINT(performance-no-int-to-ptr)
}

/* Only the pages that a thread's largest read touches become resident. */
static jbyte *get_staging_buffer()
{
	jbyte *buffer = pthread_getspecific(staging_key);
	if (buffer)
		return buffer;
	buffer = malloc(STAGING_SIZE);
	if (buffer && pthread_setspecific(staging_key, buffer)) {
		free(buffer);
		return nullptr;
	}
	return buffer;
}

/* Returns nullptr unless all of `array` fits in the staging buffer. */
static jbyte *stage_array(JNIEnv *env, jbyteArray array, size_t *length)
{
	*length = (*env)->GetArrayLength(env, array);
	jbyte *buffer = *length <= STAGING_SIZE ? get_staging_buffer() : nullptr;
	if (buffer)
		(*env)->GetByteArrayRegion(env, array, 0, (jsize)*length, buffer);
	return buffer;
}

/* Returns false if the text is too long, or contains a NUL. */
static bool copy_path(JNIEnv *env, jbyteArray utf8, struct path *path)
{
	size_t length = (*env)->GetArrayLength(env, utf8);
	if (length >= sizeof(path->text))
		return false;
	(*env)->GetByteArrayRegion(env, utf8, 0, (jsize)length, (jbyte *)path->text);
	path->text[length] = '\0';
	return strlen(path->text) == length;
}

static jbyteArray create_utf8_array(JNIEnv *env, const char *text)
{
	jsize length = (jsize)strlen(text);
	jbyteArray array = (*env)->NewByteArray(env, length);
	if (array)
		(*env)->SetByteArrayRegion(env, array, 0, length, (const jbyte *)text);
	return array;
}

static struct hfc_file_description make_description(JNIEnv *env, const struct path *path,
						    jlongArray attributes)
{
	jlong values[ATTRIBUTE_COUNT];
	(*env)->GetLongArrayRegion(env, attributes, 0, ATTRIBUTE_COUNT, values);
	return (struct hfc_file_description){
		.path = path->text,
		.file_id = values[FILE_ID],
		.version = values[VERSION],
		.size = values[SIZE],
		.mtime = values[MTIME],
		.is_encrypted = values[IS_ENCRYPTED] != 0,
	};
}

static jlong connect_client(JNIEnv *env, jclass, jbyteArray daemon_utf8, jbyteArray origin_utf8)
{
	struct path daemon, origin;
	struct hfc_client *client;
	if (!copy_path(env, daemon_utf8, &daemon) || !copy_path(env, origin_utf8, &origin) ||
	    hfc_connect(daemon.text, origin.text, &client))
		return 0;
	return (intptr_t)client;
}

static jbyteArray get_client_status(JNIEnv *env, jclass, jlong client, jlongArray result)
{
	struct hfc_client_status status;
	hfc_get_client_status(to_pointer(client), &status);
	jlong values[] = {status.may_insert, status.change_count};
	(*env)->SetLongArrayRegion(env, result, 0, 2, values);
	return status.is_attached ? nullptr : create_utf8_array(env, status.reason);
}

static jboolean flush_client(JNIEnv *, jclass, jlong client)
{
	return !hfc_flush_client(to_pointer(client));
}

static jlong hash_version(JNIEnv *env, jclass, jlong previous, jbyteArray array)
{
	/* Hashing never waits, so the array can be pinned. */
	size_t length = (*env)->GetArrayLength(env, array);
	void *bytes = (*env)->GetPrimitiveArrayCritical(env, array, nullptr);
	if (!bytes)
		return 0; /* OutOfMemoryError is pending */
	uint64_t hash = hfc_hash_version(previous, bytes, length);
	(*env)->ReleasePrimitiveArrayCritical(env, array, bytes, JNI_ABORT);
	return (jlong)hash;
}

static jlong hash_hdfs_block(JNIEnv *env, jclass, jlong previous, jstring pool_id, jlong block_id,
			     jlong generation_stamp, jlong length)
{
	const char *text = (*env)->GetStringUTFChars(env, pool_id, nullptr);
	if (!text)
		return 0; /* OutOfMemoryError is pending */
	uint64_t hash = hfc_hash_hdfs_block(previous, text, block_id, generation_stamp, length);
	(*env)->ReleaseStringUTFChars(env, pool_id, text);
	return (jlong)hash;
}

static jlong open_file(JNIEnv *env, jclass, jlong client, jbyteArray path_utf8,
		       jlongArray attributes)
{
	struct path path;
	if (!copy_path(env, path_utf8, &path))
		return 0;
	struct hfc_file_description description = make_description(env, &path, attributes);
	struct hfc_file *file;
	return hfc_open_file(to_pointer(client), &description, &file) ? 0 : (intptr_t)file;
}

static void close_file(JNIEnv *, jclass, jlong file)
{
	hfc_close_file(to_pointer(file));
}

static jint get_required_tail_length(JNIEnv *, jclass, jlong file)
{
	return (jint)hfc_get_required_tail_length(to_pointer(file));
}

static jboolean submit_tail(JNIEnv *env, jclass, jlong file, jbyteArray tail)
{
	size_t length;
	const jbyte *bytes = stage_array(env, tail, &length);
	return bytes && !hfc_submit_tail(to_pointer(file), bytes, length);
}

static jint read_range(JNIEnv *env, jclass, jlong file, jlong position, jobject direct_buffer,
		       jbyteArray array, jint offset, jint length, jint hints)
{
	if (direct_buffer) {
		jbyte *address = (*env)->GetDirectBufferAddress(env, direct_buffer);
		if (!address)
			return 0;
		return (jint)hfc_read_cached_range(to_pointer(file), address + offset, length,
						   position, hints);
	}
	jbyte *buffer = get_staging_buffer();
	if (!buffer)
		return 0;
	jint count = (jint)hfc_read_cached_range(
		to_pointer(file), buffer, MIN((size_t)length, STAGING_SIZE), position, hints);
	(*env)->SetByteArrayRegion(env, array, offset, count, buffer);
	return count;
}

static jint get_read_ahead_length(JNIEnv *, jclass, jlong file, jlong position, jint length)
{
	return (jint)hfc_get_read_ahead_length(to_pointer(file), length, position);
}

static int submit_array(JNIEnv *env, struct hfc_file *file, jlong position, jbyteArray array,
			jint offset, jint length, jint hints)
{
	jbyte *buffer = get_staging_buffer();
	int err = buffer ? 0 : -ENOMEM;
	for (jint done = 0, count; !err && done < length; done += count) {
		count = MIN(length - done, (jint)STAGING_SIZE);
		(*env)->GetByteArrayRegion(env, array, offset + done, count, buffer);
		err = hfc_submit_range(file, buffer, count, position + done, hints);
	}
	return err;
}

static jboolean submit_range(JNIEnv *env, jclass, jlong file, jlong position, jobject direct_buffer,
			     jbyteArray array, jint offset, jint length, jint hints)
{
	if (!direct_buffer)
		return !submit_array(env, to_pointer(file), position, array, offset, length, hints);
	const jbyte *address = (*env)->GetDirectBufferAddress(env, direct_buffer);
	return address &&
	       !hfc_submit_range(to_pointer(file), address + offset, length, position, hints);
}

static void evict_range(JNIEnv *, jclass, jlong file, jlong position, jlong length)
{
	hfc_evict_range(to_pointer(file), position, length);
}

static jboolean take_prefetch_request(JNIEnv *, jclass, jlong file)
{
	return hfc_take_prefetch_request(to_pointer(file));
}

static jboolean is_prefetch_paused(JNIEnv *, jclass, jlong file)
{
	return hfc_check_prefetch(to_pointer(file)) == -ENOSPC;
}

static jlong create_file(JNIEnv *env, jclass, jlong client, jbyteArray path_utf8, jint flags)
{
	struct path path;
	struct hfc_file *file;
	if (!copy_path(env, path_utf8, &path) ||
	    hfc_create_file(to_pointer(client), path.text, flags, &file))
		return 0;
	return (intptr_t)file;
}

static void declare_compaction_input(JNIEnv *, jclass, jlong output, jlong input)
{
	hfc_declare_compaction_input(to_pointer(output), to_pointer(input));
}

static jboolean submit_batch(JNIEnv *env, jclass, jlong file, jlong position, jbyteArray array,
			     jint length)
{
	int err = submit_array(env, to_pointer(file), position, array, 0, length, 0);
	return !err || err == -ENOBUFS;
}

static void commit_file(JNIEnv *env, jclass, jlong file, jbyteArray path_utf8,
			jlongArray attributes)
{
	struct path path;
	if (!copy_path(env, path_utf8, &path))
		return;
	struct hfc_file_description description = make_description(env, &path, attributes);
	hfc_commit_file(to_pointer(file), &description);
}

static void report_file_rename(JNIEnv *env, jclass, jlong client, jbyteArray from_utf8,
			       jlongArray old_attributes, jbyteArray to_utf8,
			       jlongArray new_attributes)
{
	struct path from, to;
	if (!copy_path(env, from_utf8, &from) || !copy_path(env, to_utf8, &to))
		return;
	struct hfc_file_description before = make_description(env, &from, old_attributes);
	struct hfc_file_description after = make_description(env, &to, new_attributes);
	hfc_report_file_rename(to_pointer(client), &before, &after);
}

static void report_directory_rename(JNIEnv *env, jclass, jlong client, jbyteArray from_utf8,
				    jbyteArray to_utf8)
{
	struct path from, to;
	if (copy_path(env, from_utf8, &from) && copy_path(env, to_utf8, &to))
		hfc_report_directory_rename(to_pointer(client), from.text, to.text);
}

static void report_deletion(JNIEnv *env, jclass, jlong client, jbyteArray path_utf8)
{
	struct path path;
	if (copy_path(env, path_utf8, &path))
		hfc_report_deletion(to_pointer(client), path.text);
}

static jbyteArray take_policy_query(JNIEnv *env, jclass, jlong client, jlongArray result)
{
	struct hfc_policy_query query;
	if (hfc_take_policy_query(to_pointer(client), &query))
		return nullptr;
	jlong values[] = {query.is_schema, (jlong)query.version};
	(*env)->SetLongArrayRegion(env, result, 0, 2, values);
	return create_utf8_array(env, query.directory);
}

static void answer_policy_query(JNIEnv *env, jclass, jlong client, jbyteArray directory_utf8,
				jlong version, jbyteArray answer)
{
	struct path directory;
	size_t length;
	const jbyte *bytes = stage_array(env, answer, &length);
	if (bytes && copy_path(env, directory_utf8, &directory))
		hfc_answer_policy_query(to_pointer(client), directory.text, version, bytes, length);
}

static const JNINativeMethod methods[] = {
	{"connect", "([B[B)J", connect_client},
	{"getClientStatus", "(J[J)[B", get_client_status},
	{"flushClient", "(J)Z", flush_client},
	{"hashVersion", "(J[B)J", hash_version},
	{"hashHdfsBlock", "(JLjava/lang/String;JJJ)J", hash_hdfs_block},
	{"openFile", "(J[B[J)J", open_file},
	{"closeFile", "(J)V", close_file},
	{"getRequiredTailLength", "(J)I", get_required_tail_length},
	{"submitTail", "(J[B)Z", submit_tail},
	{"readRange", "(JJLjava/nio/ByteBuffer;[BIII)I", read_range},
	{"getReadAheadLength", "(JJI)I", get_read_ahead_length},
	{"submitRange", "(JJLjava/nio/ByteBuffer;[BIII)Z", submit_range},
	{"evictRange", "(JJJ)V", evict_range},
	{"isPrefetchPaused", "(J)Z", is_prefetch_paused},
	{"takePrefetchRequest", "(J)Z", take_prefetch_request},
	{"createFile", "(J[BI)J", create_file},
	{"declareCompactionInput", "(JJ)V", declare_compaction_input},
	{"submitBatch", "(JJ[BI)Z", submit_batch},
	{"commitFile", "(J[B[J)V", commit_file},
	{"reportFileRename", "(J[B[J[B[J)V", report_file_rename},
	{"reportDirectoryRename", "(J[B[B)V", report_directory_rename},
	{"reportDeletion", "(J[B)V", report_deletion},
	{"takePolicyQuery", "(J[J)[B", take_policy_query},
	{"answerPolicyQuery", "(J[BJ[B)V", answer_policy_query},
};

JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM *vm, void *reserved)
{
	JNIEnv *env;
	if ((*vm)->GetEnv(vm, (void **)&env, JNI_VERSION_1_8) != JNI_OK)
		return JNI_ERR;
	jclass class = (*env)->FindClass(env, "hfcache/hadoop/Native");
	if (!class ||
	    (*env)->RegisterNatives(env, class, methods, sizeof(methods) / sizeof(*methods)) ||
	    pthread_key_create(&staging_key, free))
		return JNI_ERR;
	return JNI_VERSION_1_8;
}
