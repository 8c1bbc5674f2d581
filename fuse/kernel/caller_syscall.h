/* Recovers, from /proc, the arguments of a caller's system call that FUSE omits from a request. */
#pragma once

#include "fuse/kernel/request.h"

/*
 * Returns the RWF_ flags of the call that made the current WRITE; -EPERM if the daemon may not
 * trace the caller; or -ENODATA if they are not among its arguments, as with io_uring.
 */
int hfc_get_caller_write_flags(fuse_req_t request);

/* Whether the current SETLKW is known to come from F_OFD_SETLKW. */
bool hfc_is_caller_lock_ofd(fuse_req_t request);
