/* The address space. */
#include "system_call.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

void *mmap(void *address, size_t length, int protection, int flags, int file, off_t offset) {
    if (offset & (PAGE_BYTES - 1))
        return (void *)__checked(-EINVAL);
    /* 32-bit targets count the offset in pages, to reach further. */
    return (void *)CALL(SYS_mmap, address, length, protection, flags, file, IS_64_BIT ? offset : offset / PAGE_BYTES);
}

void *mremap(void *address, size_t old_length, size_t new_length, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *destination = flags & ~MREMAP_MAYMOVE ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    return (void *)CALL(SYS_mremap, address, old_length, new_length, flags, destination);
}

int munmap(void *address, size_t length) { return CALL(SYS_munmap, address, length); }
int mprotect(void *address, size_t length, int protection) { return CALL(SYS_mprotect, address, length, protection); }
int msync(void *address, size_t length, int flags) { return CALL(SYS_msync, address, length, flags); }
int madvise(void *address, size_t length, int advice) { return CALL(SYS_madvise, address, length, advice); }

/* POSIX's advice never changes what the memory holds, as Linux's `MADV_DONTNEED` does. */
int posix_madvise(void *address, size_t length, int advice) {
    return advice == POSIX_MADV_DONTNEED ? 0 : -RAW_CALL(SYS_madvise, address, length, advice);
}

int getpagesize(void) { return PAGE_BYTES; }

/* The kernel answers with the end of the heap, whether or not it has moved it. */
int brk(void *end) { return (void *)RAW_CALL(SYS_brk, end) == end ? 0 : __checked(-ENOMEM); }

void *sbrk(ptrdiff_t increment) {
    char *old = (char *)RAW_CALL(SYS_brk, 0);
    return increment == 0 || brk(old + increment) == 0 ? old : (void *)-1;
}
