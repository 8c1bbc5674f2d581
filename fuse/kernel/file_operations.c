/* Handles requests on open files, except READ, which dispatch.c handles without libfuse. */
#include <errno.h>

#include "core/protocol/messages.h"
#include "fuse/kernel/caller_syscall.h"
#include "fuse/kernel/dispatch.h"
#include "fuse/kernel/operations.h"

static struct hfc_opening make_open_arguments(fuse_req_t request, const struct fuse_file_info *file,
					      const struct hfc_caller *caller)
{
	return (struct hfc_opening){
		.caller = caller,
		.flags = file->flags,
		.is_command = (file->flags & (O_ACCMODE | O_SYNC)) == HFC_OPEN_AS_COMMAND,
		.request = hfc_get_request_id(),
		.thread_id = fuse_req_ctx(request)->pid,
	};
}

static void fill_open_reply(const struct hfc_opening *opening, struct fuse_file_info *file)
{
	file->fh = opening->handle;
	file->direct_io = opening->bypass_pages;
	file->keep_cache = opening->keep_pages;
	file->noflush = !opening->needs_flush;
}

static void handle_open(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *file)
{
	struct hfc_fs *fs = hfc_get_fs(request);
	bool is_writable = (file->flags & O_ACCMODE) != O_RDONLY;
	g_auto(hfc_caller) caller = is_writable ? hfc_get_caller(request) : (struct hfc_caller){};
	struct hfc_opening opening =
		make_open_arguments(request, file, is_writable ? &caller : nullptr);
	int err = hfc_fs_open(fs, node, &opening);
	if (err) {
		hfc_reply_status(request, err);
		return;
	}
	fill_open_reply(&opening, file);
	if (fuse_reply_open(request, file))
		hfc_fs_close(fs, opening.handle);
}

static void handle_create(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
			  struct fuse_file_info *file)
{
	struct hfc_fs *fs = hfc_get_fs(request);
	g_auto(hfc_caller) caller = hfc_get_caller(request);
	struct hfc_opening opening = make_open_arguments(request, file, &caller);
	struct hfc_node_entry entry;
	int err = hfc_fs_create(fs, parent, name, mode, &opening, &entry);
	if (err) {
		hfc_reply_status(request, err);
		return;
	}
	fill_open_reply(&opening, file);
	struct fuse_entry_param reply = hfc_make_entry_reply(request, parent, &entry);
	if (fuse_reply_create(request, &reply, file)) {
		hfc_fs_close(fs, opening.handle);
		hfc_fs_forget(fs, entry.node, 1);
	}
}

static void acknowledge_write(void *request, size_t count)
{
	fuse_reply_write(request, count);
}

static int get_write_flags(void *request)
{
	return hfc_get_caller_write_flags(request);
}

static void handle_write(fuse_req_t request, fuse_ino_t node, const char *bytes, size_t length,
			 off_t offset, struct fuse_file_info *file)
{
	struct hfc_write write = {
		.bytes = bytes,
		.length = length,
		.offset = offset,
		.request = hfc_get_request_id(),
		.has_append_flag = file->flags & O_APPEND,
		.repeated = hfc_is_request_resent(),
		.is_writeback = file->writepage,
		.get_call_flags = get_write_flags,
		.acknowledge = acknowledge_write,
		.context = request,
	};
	int err = hfc_fs_write(hfc_get_fs(request), file->fh, &write);
	if (err == -ESTALE)
		hfc_expire_kernel_attributes(node);
	if (err)
		hfc_reply_status(request, err);
}

static void handle_fallocate(fuse_req_t request, fuse_ino_t node, int mode, off_t offset,
			     off_t length, struct fuse_file_info *file)
{
	hfc_reply_status(request,
			 hfc_fs_allocate(hfc_get_fs(request), file->fh, mode, offset, length));
}

static void handle_fsync(fuse_req_t request, fuse_ino_t node, int data_only,
			 struct fuse_file_info *file)
{
	hfc_reply_status(request, hfc_fs_sync(hfc_get_fs(request), file->fh, data_only));
}

static void handle_flush(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *file)
{
	hfc_reply_status(request, hfc_fs_flush(hfc_get_fs(request), file->fh, file->lock_owner));
}

static void handle_release(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *file)
{
	hfc_fs_close(hfc_get_fs(request), file->fh);
	hfc_reply_status(request, 0);
}

void hfc_add_file_operations(struct fuse_lowlevel_ops *operations)
{
	operations->open = handle_open;
	operations->create = handle_create;
	operations->write = handle_write;
	operations->fallocate = handle_fallocate;
	operations->fsync = handle_fsync;
	operations->flush = handle_flush;
	operations->release = handle_release;
}
