/* What the library shares with the memory checker (the crate callpipe-checked).

   Under the pipeline `checked` the library is compiled with __CHECKED__, and with a test of the
   shadow before each access. Only this folder and string/memory.c are left without. */
#ifndef CHECKS_H
#define CHECKS_H

#include "../linux/system_call.h"

/* The checker's services, which are asked for like system calls. */
enum {
    CHECK_START = 0x7c00, CHECK_DECLARE, CHECK_FAILED, CHECK_EXHAUSTED,
    CHECK_ALLOCATE, CHECK_REALLOCATE, CHECK_FREE, CHECK_SIZE,
};

/* Each byte's shadow is zero if the program may touch it, and otherwise says why not. */
#define SHADOW(pointer) ((unsigned char *)((unsigned long)(pointer) ^ 1UL << (IS_64_BIT ? 34 : 31)))
enum { GAP = 1, FREED, OUT_OF_SCOPE, RETURNED };

void __check_start(void);
void __check_range(const void *start, size_t size, long is_write);

#ifdef __CHECKED__
#define CHECK_READ(start, size) __check_range(start, size, 0)
#define CHECK_WRITE(start, size) __check_range(start, size, 1)
#else
#define CHECK_READ(start, size) ((void)0)
#define CHECK_WRITE(start, size) ((void)0)
#endif

#endif
