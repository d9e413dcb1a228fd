/* Making processes, waiting for them, and their groups. */
#include "../stdio/stream.h"
#include "system_call.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_FORK_HANDLERS = 64, BEFORE = 0, IN_PARENT, IN_CHILD };

static void (*handlers[MAX_FORK_HANDLERS][3])(void);
static int handler_count;
STATIC_LOCK(handlers_lock)

int pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    HOLD(handlers_lock);
    if (handler_count == MAX_FORK_HANDLERS)
        return ENOMEM;
    handlers[handler_count][BEFORE] = before;
    handlers[handler_count][IN_PARENT] = in_parent;
    handlers[handler_count++][IN_CHILD] = in_child;
    return 0;
}

#ifdef __THREADS__
void __forget_other_threads(void);

/* The checked heap has no lock. */
extern struct lock __heap_lock __attribute__((weak));

/* The child gets the heap and the list of streams in a sound state, and no lock whose owner is gone. */
static long copy_process(void) {
    HOLD(__open_streams_lock);
    struct lock *heap = &__heap_lock ? __take(&__heap_lock) : NULL;
    long id = RAW_CALL(SYS_clone, SIGCHLD);
    give_if_taken(&heap);
    if (id == 0) {
        __forget_other_threads();
        for (FILE *stream = __open_streams; stream; stream = stream->next_open)
            stream->lock = (struct lock){0};
    }
    return id;
}
#else
static long copy_process(void) { return RAW_CALL(SYS_clone, SIGCHLD); }
#endif

pid_t __fork(void) {
    HOLD(handlers_lock);
    for (int index = handler_count; index-- > 0;)
        if (handlers[index][BEFORE])
            handlers[index][BEFORE]();
    long id = copy_process();
    for (int index = 0, side = id == 0 ? IN_CHILD : IN_PARENT; index < handler_count; index++)
        if (handlers[index][side])
            handlers[index][side]();
    return __checked(id);
}

pid_t fork(void) __attribute__((alias("__fork")));
pid_t vfork(void) __attribute__((alias("__fork")));

/* 32-bit targets have only `waitid`, whose answer is put back in the older form. */
pid_t __wait_for(pid_t which, int *status, int options, struct rusage *usage) {
    union { siginfo_t info; char room[128]; } child = {0};
    long fields[18] = {0};
    idtype_t kind = which == -1 ? P_ALL : which > 0 ? P_PID : P_PGID;
    if (WAIT(SYS_waitid, kind, which < -1 ? -which : which, &child, options | WEXITED, fields) < 0)
        return -1;
    int code = child.info.si_code, value = child.info.si_status;
    if (child.info.si_pid && status)
        *status = code == CLD_EXITED ? value << 8 : code == CLD_CONTINUED ? 0xffff : code >= CLD_TRAPPED ? value << 8 | 0x7f : value;
    if (child.info.si_pid && usage)
        __convert_usage(fields, usage);
    return child.info.si_pid;
}

pid_t wait4(pid_t, int *, int, struct rusage *) __attribute__((alias("__wait_for")));
pid_t wait3(int *status, int options, struct rusage *usage) { return __wait_for(-1, status, options, usage); }
pid_t waitpid(pid_t which, int *status, int options) { return __wait_for(which, status, options, NULL); }
pid_t wait(int *status) { return __wait_for(-1, status, 0, NULL); }
int waitid(idtype_t kind, id_t which, siginfo_t *info, int options) { return WAIT(SYS_waitid, kind, which, info, options, NULL); }

int setpgid(pid_t process, pid_t group) { return CALL(SYS_setpgid, process, group); }
int setpgrp(void) { return CALL(SYS_setpgid, 0, 0); }
pid_t getpgid(pid_t process) { return CALL(SYS_getpgid, process); }
pid_t getpgrp(void) { return CALL(SYS_getpgid, 0); }
pid_t setsid(void) { return CALL(SYS_setsid); }
pid_t getsid(pid_t process) { return CALL(SYS_getsid, process); }
int tcsetpgrp(int terminal, pid_t group) { return CALL(SYS_ioctl, terminal, TIOCSPGRP, &group); }

pid_t tcgetpgrp(int terminal) {
    pid_t group = 0;
    return CALL(SYS_ioctl, terminal, TIOCGPGRP, &group) < 0 ? -1 : group;
}
