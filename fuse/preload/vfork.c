#include "fuse/preload/vfork.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>

HFC_THREAD_LOCAL bool hfc_thread_has_vforked;

bool hfc_check_for_borrowed_memory(void)
{
	/* The id of a thread's CPU clock holds the thread id that libc has on record for it. */
	clockid_t clock;
	bool borrowed = pthread_getcpuclockid(pthread_self(), &clock) ||
			~(clock >> 3) != LIBC(syscall)(SYS_gettid);
	hfc_thread_has_vforked = borrowed;
	return borrowed;
}

/* Returns the function to jump to. */
void *hfc_before_vfork(void);
__attribute__((used)) void *hfc_before_vfork(void)
{
	hfc_thread_has_vforked = true;
	return (void *)LIBC(vfork);
}

/* vfork() returns twice on one stack, so what stands in front of it can keep no frame there. */
#define DEFINE_VFORK(instructions)                                                                 \
	__asm__(".pushsection .text\n.balign 16\n.globl vfork\n.type vfork, %function\n"           \
		"vfork:\n" instructions "\n.size vfork, . - vfork\n.popsection")

#if defined(__x86_64__)
DEFINE_VFORK("endbr64; push %rax; call hfc_before_vfork; pop %rcx; jmp *%rax");
#elif defined(__aarch64__)
DEFINE_VFORK("hint 34; stp x29, x30, [sp, -16]!; bl hfc_before_vfork; ldp x29, x30, [sp], 16;"
	     "mov x16, x0; br x16");
#endif
