/* Non-local jumps (C17 7.13, and POSIX). */
#ifndef _SETJMP_H_
#define _SETJMP_H_

#include <sys/features.h>

/* Eight bytes for each register that a call preserves, then a flag and the signal mask. */
typedef struct __jump_buffer {
    long long __registers[26];
    long long __has_mask;
    unsigned long long __mask;
} jmp_buf[1];

int setjmp(jmp_buf) __attribute__((__returns_twice__));
void longjmp(jmp_buf, int) __attribute__((__noreturn__));

#if __POSIX_VISIBLE
typedef jmp_buf sigjmp_buf;

int _setjmp(jmp_buf) __attribute__((__returns_twice__));
void _longjmp(jmp_buf, int) __attribute__((__noreturn__));
int sigsetjmp(sigjmp_buf, int) __attribute__((__returns_twice__));
void siglongjmp(sigjmp_buf, int) __attribute__((__noreturn__));
#endif

#endif
