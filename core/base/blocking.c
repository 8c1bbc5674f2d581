#include "core/base/blocking.h"

static _Thread_local void (*thread_steps_aside)(void);

void hfc_will_block(void)
{
	if (thread_steps_aside)
		thread_steps_aside();
}

void hfc_on_blocking(void (*step_aside)(void))
{
	thread_steps_aside = step_aside;
}
