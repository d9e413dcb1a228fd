/* Signals. */
#include "system_call.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

/* The kernel's `struct sigaction`. The mask follows the rest with no padding. */
struct kernel_action {
    void (*handler)(int);
    unsigned long flags;
#ifdef __x86_64__
    void (*restorer)(void);
#endif
    sigset_t mask;
};

/* On x86-64 the program has to say where a handler returns to. */
#ifdef __x86_64__
#define SA_RESTORER 0x04000000
#define RESTORER __restore_rt,
#else
#define SA_RESTORER 0
#define RESTORER
#endif

static int set_action(int number, const struct sigaction *action, struct sigaction *old) {
    struct kernel_action new_action, old_action;
    if (action)
        new_action = (struct kernel_action){action->sa_handler, (unsigned)action->sa_flags | SA_RESTORER, RESTORER action->sa_mask};
    if (CALL(SYS_rt_sigaction, number, action ? &new_action : NULL, &old_action, sizeof(sigset_t)) < 0)
        return -1;
    if (old)
        *old = (struct sigaction){.sa_handler = old_action.handler, .sa_mask = old_action.mask, .sa_flags = old_action.flags & ~SA_RESTORER};
    return 0;
}

int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    return set_action(number, action, old);
}

void (*signal(int number, void (*handler)(int)))(int) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, old;
    return set_action(number, &action, &old) < 0 ? SIG_ERR : old.sa_handler;
}

int pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    sigset_t own = set ? *set & ~LIBRARY_SIGNALS : 0;
    return -RAW_CALL(SYS_rt_sigprocmask, how, set ? &own : NULL, old, sizeof own);
}

int sigprocmask(int how, const sigset_t *set, sigset_t *old) { return __checked(-pthread_sigmask(how, set, old)); }

/* BSD's calls, which know the first 32 signals. */
static int change_mask(int how, unsigned mask) {
    sigset_t new = mask, old = 0;
    pthread_sigmask(how, &new, &old);
    return old;
}

int sigblock(int mask) { return change_mask(SIG_BLOCK, mask); }
int sigsetmask(int mask) { return change_mask(SIG_SETMASK, mask); }
int sigpending(sigset_t *set) { return CALL(SYS_rt_sigpending, set, sizeof *set); }
int sigaltstack(const stack_t *stack, stack_t *old) { return CALL(SYS_sigaltstack, stack, old); }
int kill(pid_t process, int number) { return CALL(SYS_kill, process, number); }
int killpg(pid_t group, int number) { return group < 0 ? __checked(-EINVAL) : CALL(SYS_kill, -group, number); }
int raise(int number) { return CALL(SYS_tgkill, RAW_CALL(SYS_getpid), RAW_CALL(SYS_gettid), number); }

/* The program ends even if the signal is blocked or ignored, or its handler returns. */
void abort(void) {
    sigset_t only_abort = 1 << (SIGABRT - 1);
    RAW_CALL(SYS_rt_sigprocmask, SIG_UNBLOCK, &only_abort, NULL, sizeof only_abort);
    raise(SIGABRT);
    signal(SIGABRT, SIG_DFL);
    raise(SIGABRT);
    _Exit(128 + SIGABRT);
}

static sigset_t bit_of(int number) {
    return number > 0 && number < _NSIG ? (sigset_t)1 << (number - 1) : (errno = EINVAL, 0);
}

int sigemptyset(sigset_t *set) { return *set = 0, 0; }
int sigfillset(sigset_t *set) { return *set = ~(sigset_t)0, 0; }
int sigaddset(sigset_t *set, int number) { return *set |= bit_of(number), bit_of(number) ? 0 : -1; }
int sigdelset(sigset_t *set, int number) { return *set &= ~bit_of(number), bit_of(number) ? 0 : -1; }
int sigismember(const sigset_t *set, int number) { return bit_of(number) ? (*set & bit_of(number)) != 0 : -1; }
