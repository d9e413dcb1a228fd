/* Waiting for children. */
#ifndef _SYS_WAIT_H
#define _SYS_WAIT_H

#include <signal.h>
#include <sys/_wait.h>
#include <sys/types.h>

pid_t wait(int *);
pid_t waitpid(pid_t, int *, int);

#if __POSIX_VISIBLE
typedef enum { P_ALL, P_PID, P_PGID } idtype_t;

int waitid(idtype_t, id_t, siginfo_t *, int);
#endif

#if __MISC_VISIBLE
#define WAIT_ANY (-1)
#define WAIT_MYPGRP 0

struct rusage;
pid_t wait3(int *, int, struct rusage *);
pid_t wait4(pid_t, int *, int, struct rusage *);
#endif

#endif
