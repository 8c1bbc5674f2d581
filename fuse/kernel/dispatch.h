/* Routes each request to its handler. READ bypasses libfuse, which would allocate and lock. */
#pragma once

#include <linux/fuse.h>

#include "fuse/kernel/request.h"

/* Call once, before the first request. Replies are written to `reply_fd`. */
void hfc_init_dispatch(const struct hfc_session_parameters *parameters,
		       struct fuse_session *libfuse, int reply_fd);

void hfc_dispatch_request(struct fuse_in_header *request);

/* Makes the kernel query the node's attributes at their next use. Waits for no request. */
void hfc_expire_kernel_attributes(uint64_t node);
