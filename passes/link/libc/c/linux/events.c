/* Waiting for signals and for files, and the timers that send signals. */
#define _GNU_SOURCE
#include "system_call.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* The kernel's form of a time that may be absent. It lasts until the end of the block. */
#define TIMEOUT(time) ((time) ? &(struct kernel_time){(time)->tv_sec, (time)->tv_nsec} : NULL)

int ppoll(struct pollfd *files, nfds_t count, const struct timespec *timeout, const sigset_t *mask) {
    return WAIT(SYS_ppoll, files, count, TIMEOUT(timeout), mask, sizeof *mask);
}

int poll(struct pollfd *files, nfds_t count, int milliseconds) {
    struct kernel_time timeout = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    return WAIT(SYS_ppoll, files, count, milliseconds < 0 ? NULL : &timeout);
}

int pselect(int count, fd_set *read, fd_set *write, fd_set *except, const struct timespec *timeout, const sigset_t *mask) {
    long mask_and_size[] = {(long)mask, sizeof *mask};
    return WAIT(SYS_pselect6, count, read, write, except, TIMEOUT(timeout), mask_and_size);
}

/* As with glibc, the time that is left is written back. */
int select(int count, fd_set *read, fd_set *write, fd_set *except, struct timeval *timeout) {
    if (!timeout)
        return WAIT(SYS_pselect6, count, read, write, except);
    struct kernel_time rest = {timeout->tv_sec + timeout->tv_usec / 1000000, timeout->tv_usec % 1000000 * 1000};
    int ready = WAIT(SYS_pselect6, count, read, write, except, &rest);
    *timeout = (struct timeval){rest.seconds, (long)rest.nanoseconds / 1000};
    return ready;
}

int sigsuspend(const sigset_t *mask) { return WAIT(SYS_rt_sigsuspend, mask, sizeof *mask); }

int pause(void) {
    sigset_t mask = 0;
    RAW_CALL(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, sizeof mask);
    return WAIT(SYS_rt_sigsuspend, &mask, sizeof mask);
}

int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout) {
    sigset_t own = *set & ~LIBRARY_SIGNALS;
    return WAIT(SYS_rt_sigtimedwait, &own, info, TIMEOUT(timeout), sizeof own);
}

int sigwaitinfo(const sigset_t *set, siginfo_t *info) { return sigtimedwait(set, info, NULL); }

int sigwait(const sigset_t *set, int *result) {
    int number;
    while ((number = sigtimedwait(set, NULL, NULL)) < 0)
        if (errno != EINTR)
            return errno;
    return *result = number, 0;
}

/* The kernel's times are pairs of longs, whatever the width of time_t. */
static int exchange_timer(int which, const struct itimerval *new, struct itimerval *old) {
    long fields[4] = {0}, before[4] = {0};
    if (new) {
        fields[0] = new->it_interval.tv_sec, fields[1] = new->it_interval.tv_usec;
        fields[2] = new->it_value.tv_sec, fields[3] = new->it_value.tv_usec;
    }
    if ((new ? CALL(SYS_setitimer, which, fields, before) : CALL(SYS_getitimer, which, before)) < 0)
        return -1;
    if (old)
        *old = (struct itimerval){{before[0], before[1]}, {before[2], before[3]}};
    return 0;
}

int getitimer(int which, struct itimerval *value) { return exchange_timer(which, NULL, value); }
int setitimer(int which, const struct itimerval *new, struct itimerval *old) { return exchange_timer(which, new, old); }

/* An alarm that was still to come counts as at least a second. */
unsigned alarm(unsigned seconds) {
    struct itimerval old = {0};
    exchange_timer(ITIMER_REAL, &(struct itimerval){.it_value.tv_sec = seconds > __INT_MAX__ ? __INT_MAX__ : seconds}, &old);
    return old.it_value.tv_sec + (old.it_value.tv_usec >= (old.it_value.tv_sec ? 500000 : 1));
}

useconds_t ualarm(useconds_t first, useconds_t interval) {
    struct itimerval new = {{interval / 1000000, interval % 1000000}, {first / 1000000, first % 1000000}}, old;
    return exchange_timer(ITIMER_REAL, &new, &old) < 0 ? (useconds_t)-1 : old.it_value.tv_sec * 1000000 + old.it_value.tv_usec;
}

int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer) {
    int number = 0;
    if (event && event->sigev_notify == SIGEV_THREAD)
        return __checked(-ENOTSUP);
    return CALL(SYS_timer_create, clock, event, &number) < 0 ? -1 : (*timer = number, 0);
}

int timer_delete(timer_t timer) { return CALL(SYS_timer_delete, timer); }

static int give_times(long result, const struct kernel_time *times, struct itimerspec *to) {
    if (result == 0 && to)
        *to = (struct itimerspec){{times[0].seconds, times[0].nanoseconds}, {times[1].seconds, times[1].nanoseconds}};
    return result;
}

int timer_gettime(timer_t timer, struct itimerspec *value) {
    struct kernel_time times[2] = {0};
    return give_times(CALL(SYS_timer_gettime, timer, times), times, value);
}

int timer_settime(timer_t timer, int flags, const struct itimerspec *new, struct itimerspec *old) {
    struct kernel_time times[2] = {{new->it_interval.tv_sec, new->it_interval.tv_nsec}, {new->it_value.tv_sec, new->it_value.tv_nsec}};
    struct kernel_time before[2] = {0};
    return give_times(CALL(SYS_timer_settime, timer, flags, times, before), before, old);
}
