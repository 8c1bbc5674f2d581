/* Handles file lock requests. A blocking request polls, so that it can be interrupted. */
#include <errno.h>
#include <sys/file.h>

#include "core/base/blocking.h"
#include "core/base/clock.h"
#include "fuse/kernel/caller_syscall.h"
#include "fuse/kernel/operations.h"
#include "fuse/kernel/request_loop.h"

static constexpr int64_t MAX_RETRY_DELAY = 32 * HFC_MILLISECOND;

static int try_lock(fuse_req_t request, const struct fuse_file_info *file, enum hfc_lock_call call,
		    struct flock *lock)
{
	return hfc_fs_lock(hfc_get_fs(request), file->fh, file->lock_owner, call, lock);
}

/* Returns -EAGAIN if the worker is stopping. As in the kernel, only F_SETLKW detects deadlocks. */
static int wait_for_lock(fuse_req_t request, const struct fuse_file_info *file,
			 enum hfc_lock_call call, struct flock *lock)
{
	struct hfc_fs *fs = hfc_get_fs(request);
	struct hfc_lock_waiter waiter = {
		.handle_id = file->fh, .owner = file->lock_owner, .lock = *lock};
	int err = -EAGAIN;
	hfc_will_block();
	bool detects_deadlock = call == HFC_LOCK_RANGE && !hfc_is_caller_lock_ofd(request);
	for (int64_t delay = HFC_MILLISECOND; err == -EAGAIN && !hfc_is_request_loop_stopping();
	     delay = MIN(2 * delay, MAX_RETRY_DELAY)) {
		err = detects_deadlock ? hfc_fs_continue_lock_wait(fs, &waiter) : 0;
		if (err)
			break;
		hfc_sleep(delay);
		err = hfc_is_request_interrupted() ? -EINTR : try_lock(request, file, call, lock);
	}
	hfc_fs_end_lock_wait(fs, &waiter);
	return err;
}

static void set_lock(fuse_req_t request, const struct fuse_file_info *file, enum hfc_lock_call call,
		     struct flock *lock, bool is_blocking)
{
	int err = try_lock(request, file, call, lock);
	if (is_blocking && err == -EAGAIN)
		err = wait_for_lock(request, file, call, lock);
	if (is_blocking && err == -EAGAIN)
		fuse_reply_none(request); /* the kernel resends it to the next worker */
	else
		hfc_reply_status(request, err);
}

static void handle_getlk(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *file,
			 struct flock *lock)
{
	int err = try_lock(request, file, HFC_LOCK_TEST, lock);
	if (err)
		hfc_reply_status(request, err);
	else
		fuse_reply_lock(request, lock);
}

static void handle_setlk(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *file,
			 struct flock *lock, int is_blocking)
{
	set_lock(request, file, HFC_LOCK_RANGE, lock, is_blocking);
}

static void handle_flock(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *file,
			 int operation)
{
	struct flock lock = {.l_type = operation & LOCK_SH   ? F_RDLCK
				       : operation & LOCK_EX ? F_WRLCK
							     : F_UNLCK};
	set_lock(request, file, HFC_LOCK_FILE, &lock, !(operation & LOCK_NB));
}

void hfc_add_lock_operations(struct fuse_lowlevel_ops *operations)
{
	operations->getlk = handle_getlk;
	operations->setlk = handle_setlk;
	operations->flock = handle_flock;
}
