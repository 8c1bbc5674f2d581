/*
 * The daemon checks a process's credentials only when it attaches. So one that changes them gives
 * up the cache, and attaches again as its new user at its next read.
 */
#pragma once

/* Makes the set*id or setgroups system call `number`, as syscall() does. */
long hfc_make_credential_syscall(long number, const long arguments[static 3]);
