/*
 * With O_DIRECT, a miss reaches the daemon as the exact range and leaves nothing in the page cache.
 * FUSE asks for no alignment, so the flag changes no result, and the program is not shown it.
 */
#pragma once

/* Call before a read of a cacheable file goes to the kernel. Leaves errno alone. */
void hfc_direct_begin(int fd);

/* F_GETFL and F_SETFL, as they would be without the library. */
int hfc_direct_get_flags(int fd);
int hfc_direct_set_flags(int fd, int flags);
