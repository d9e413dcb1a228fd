/* The system calls that the rest of the library needs, under names that no program can take. */
#include "system_call.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#ifdef __THREADS__
__thread int __thread_errno;
#else
int errno;
#endif

int *__errno_location(void) { return &errno; }

long __checked(long result) {
    if ((unsigned long)result < -4095UL)
        return result;
    errno = -result;
    return -1;
}

long long __seek(int descriptor, long long offset, int whence) {
#if IS_64_BIT
    return CALL(SYS_lseek, descriptor, offset, whence);
#else
    long long position;
    return CALL(SYS_lseek, descriptor, offset >> 32, offset, &position, whence) < 0 ? -1 : position;
#endif
}

int __query_terminal(int descriptor) {
    long settings[16];
    return RAW_CALL(SYS_ioctl, descriptor, TCGETS, settings);
}

void *__map_pages(unsigned long bytes) {
    long address = CALL(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return address == -1 ? NULL : (void *)address;
}
