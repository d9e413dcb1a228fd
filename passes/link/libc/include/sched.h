/* Scheduling. Threads have no priorities here. */
#ifndef _LINUX_SCHED_H_
#define _LINUX_SCHED_H_

#include_next <sched.h>

int sched_yield(void);

#endif
