/* The mathematical functions that are worth inlining. picolibc's own version of this header brings
   in <errno.h> and needs C99, so only its sources get that. */
#ifdef _LIBC
#include_next <machine/math.h>
#elif !defined _MACHINE_MATH_H_
#define _MACHINE_MATH_H_

int *__errno_location(void) __attribute__((__const__));

/* A NaN that was not there before is a domain error, EDOM. */
#define __INLINE_MATH(Type, suffix, format) \
    __declare_extern_inline(Type) sqrt##suffix(Type __x) { \
        Type __root; \
        __asm__ __volatile__("fsqrt." format " %0, %1" : "=f"(__root) : "f"(__x)); \
        if (__builtin_expect(__root != __root, 0) && __x == __x) \
            *__errno_location() = 33; \
        return __root; \
    } \
    __declare_extern_inline(Type) fabs##suffix(Type __x) { return __builtin_fabs##suffix(__x); }

#if defined __riscv_flen && __ISO_C_VISIBLE >= 1999
__INLINE_MATH(float, f, "s")
#endif
#if defined __riscv_flen && __riscv_flen >= 64
__INLINE_MATH(double, , "d")
#endif

#endif
