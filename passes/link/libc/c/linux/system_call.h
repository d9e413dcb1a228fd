/* Linux's system calls. Only those that every target has are used.

   The library never calls a POSIX function by its public name from a function of ISO C, because a
   program is free to have a `read` or a `link` of its own. It makes the system call instead. */
#ifndef SYSTEM_CALL_H
#define SYSTEM_CALL_H

#include "../machine.h"

#include <stddef.h>

#define IS_64_BIT (__SIZEOF_LONG__ == 8)

#ifdef __x86_64__
#include "../x86/call_numbers.h"
#else
#include "../riscv/call_numbers.h"
#endif

#define PAGE_BYTES 4096

/* A file offset is one argument, or on 32-bit targets its low and its high half. */
#if IS_64_BIT
#define OFFSET(offset) (offset)
#else
#define OFFSET(offset) (long)(offset), (long)((offset) >> 32)
#endif

/* The kernel's `struct timespec`, whose nanoseconds have 64 bits on every target. */
struct kernel_time {
    long long seconds, nanoseconds;
};

#define PASS_SIX(function, number, a, b, c, d, e, f, ...) \
    function(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* Makes a system call, and gives the kernel's own result. */
#define RAW_CALL(...) PASS_SIX(__system_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Makes a system call. An error sets errno and gives -1. */
#define CALL(...) __checked(RAW_CALL(__VA_ARGS__))

/* The same two for a call that may wait, and in which a thread can be cancelled. */
#ifdef __THREADS__
long __waiting_call(long number, long, long, long, long, long, long);
#define RAW_WAIT(...) PASS_SIX(__waiting_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#else
#define RAW_WAIT RAW_CALL
#endif
#define WAIT(...) __checked(RAW_WAIT(__VA_ARGS__))

/* A program can neither block nor wait for the signal that cancels its threads. */
#define CANCEL_SIGNAL 32
#define LIBRARY_SIGNALS (1ULL << (CANCEL_SIGNAL - 1))

/* `fork` and `wait4`, under names that no program can take. */
struct rusage;
int __fork(void);
int __wait_for(int process, int *status, int options, struct rusage *usage);

/* The kernel's times are pairs of longs, whatever the width of time_t. */
void __convert_usage(const long fields[18], struct rusage *usage);

long __checked(long result);
long long __seek(int descriptor, long long offset, int whence);

/* Gives 0 for a terminal and otherwise the negated error, and leaves errno alone. */
int __query_terminal(int descriptor);

/* New zeroed pages, or NULL. */
void *__map_pages(unsigned long bytes);

#endif
