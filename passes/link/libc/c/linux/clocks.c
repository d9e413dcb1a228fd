/* Reading the clocks, and sleeping. */
#include "system_call.h"

#include <sys/time.h>
#include <sys/times.h>
#include <time.h>
#include <unistd.h>

static int ask_clock(long call, clockid_t clock, struct timespec *time) {
    struct kernel_time answer;
    if (CALL(call, clock, &answer) < 0)
        return -1;
    if (time)
        *time = (struct timespec){answer.seconds, answer.nanoseconds};
    return 0;
}

int clock_gettime(clockid_t clock, struct timespec *time) { return ask_clock(SYS_clock_gettime, clock, time); }
int clock_getres(clockid_t clock, struct timespec *step) { return ask_clock(SYS_clock_getres, clock, step); }
clock_t times(struct tms *usage) { return RAW_CALL(SYS_times, usage); }

int timespec_get(struct timespec *time, int base) {
    return base == TIME_UTC && ask_clock(SYS_clock_gettime, CLOCK_REALTIME, time) == 0 ? base : 0;
}

time_t time(time_t *copy) {
    struct timespec now = {-1, 0};
    ask_clock(SYS_clock_gettime, CLOCK_REALTIME, &now);
    if (copy)
        *copy = now.tv_sec;
    return now.tv_sec;
}

clock_t clock(void) {
    struct timespec used;
    if (ask_clock(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, &used) < 0)
        return -1;
    return used.tv_sec * CLOCKS_PER_SEC + used.tv_nsec / (1000000000 / CLOCKS_PER_SEC);
}

int gettimeofday(struct timeval *time, void *zone) {
    struct timespec now;
    if (ask_clock(SYS_clock_gettime, CLOCK_REALTIME, &now) < 0)
        return -1;
    if (time)
        *time = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    if (zone)
        *(struct timezone *)zone = (struct timezone){0, 0};
    return 0;
}

int clock_nanosleep(clockid_t clock, int flags, const struct timespec *duration, struct timespec *left) {
    struct kernel_time wanted = {duration->tv_sec, duration->tv_nsec}, remaining = wanted;
    int error = -RAW_WAIT(SYS_clock_nanosleep, clock, flags, &wanted, &remaining);
    if (error && left)
        *left = (struct timespec){remaining.seconds, remaining.nanoseconds};
    return error;
}

int nanosleep(const struct timespec *duration, struct timespec *left) {
    return __checked(-clock_nanosleep(CLOCK_MONOTONIC, 0, duration, left));
}

int usleep(useconds_t microseconds) {
    return nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
}

unsigned sleep(unsigned seconds) {
    struct timespec left = {seconds, 0};
    return nanosleep(&left, &left) < 0 ? left.tv_sec : 0;
}
