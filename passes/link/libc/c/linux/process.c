/* The process and the system that it runs on. */
#include "system_call.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

extern unsigned long *__auxiliary_vector;

pid_t getpid(void) { return RAW_CALL(SYS_getpid); }
pid_t gettid(void) { return RAW_CALL(SYS_gettid); }
pid_t getppid(void) { return RAW_CALL(SYS_getppid); }
uid_t getuid(void) { return RAW_CALL(SYS_getuid); }
uid_t geteuid(void) { return RAW_CALL(SYS_geteuid); }
gid_t getgid(void) { return RAW_CALL(SYS_getgid); }
gid_t getegid(void) { return RAW_CALL(SYS_getegid); }
int sched_yield(void) { return CALL(SYS_sched_yield); }
int uname(struct utsname *names) { return CALL(SYS_uname, names); }
int getrlimit(int resource, struct rlimit *limit) { return CALL(SYS_prlimit64, 0, resource, NULL, limit); }
int setrlimit(int resource, const struct rlimit *limit) { return CALL(SYS_prlimit64, 0, resource, limit, NULL); }
ssize_t getrandom(void *bytes, size_t count, unsigned flags) { return CALL(SYS_getrandom, bytes, count, flags); }

/* Linux never cuts short a request of up to 256 bytes. */
int getentropy(void *bytes, size_t count) {
    return count > 256 ? __checked(-EIO) : CALL(SYS_getrandom, bytes, count, 0) < 0 ? -1 : 0;
}

void __convert_usage(const long fields[18], struct rusage *usage) {
    *usage = (struct rusage){
        {fields[0], fields[1]}, {fields[2], fields[3]}, fields[4], fields[5], fields[6], fields[7], fields[8],
        fields[9], fields[10], fields[11], fields[12], fields[13], fields[14], fields[15], fields[16], fields[17],
    };
}

int getrusage(int who, struct rusage *usage) {
    long fields[18];
    return CALL(SYS_getrusage, who, fields) < 0 ? -1 : (__convert_usage(fields, usage), 0);
}

unsigned long getauxval(unsigned long type) {
    for (unsigned long *entry = __auxiliary_vector; entry[0]; entry += 2)
        if (entry[0] == type)
            return entry[1];
    errno = ENOENT;
    return 0;
}

static long count_processors(void) {
    unsigned char set[128] = {0};
    long count = 0, size = RAW_CALL(SYS_sched_getaffinity, 0, sizeof set, set);
    for (long bit = 0; bit < 8 * size; bit++)
        count += set[bit / 8] >> bit % 8 & 1;
    return count ? count : 1;
}

long sysconf(int name) {
    struct rlimit limit;
    switch (name) {
    case _SC_PAGESIZE: return PAGE_BYTES;
    case _SC_CLK_TCK: return 100;
    case _SC_NPROCESSORS_CONF:
    case _SC_NPROCESSORS_ONLN: return count_processors();
    case _SC_THREAD_STACK_MIN: return 16384;
    case _SC_OPEN_MAX: return getrlimit(RLIMIT_NOFILE, &limit) < 0 ? -1 : (long)limit.rlim_cur;
    default: return __checked(-EINVAL);
    }
}
