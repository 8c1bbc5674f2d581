/*
 * The code is synchronous, yet a hit must never queue behind a miss. So a thread announces that it
 * is about to wait, and whoever owns it lets another thread take over its place meanwhile.
 */
#pragma once

/*
 * Call before anything that may take long: the origin, a cache device, another thread's fetch.
 * It is cheap, never blocks, may be repeated, and holds until the thread's current request ends.
 */
void hfc_will_block(void);

/* Sets what hfc_will_block() does on this thread. By default it does nothing. */
void hfc_on_blocking(void (*step_aside)(void));
