/* What C cannot say: system calls, and the floating-point control register. */
#include "registers.h"

/* long __system_call(long number, ...) */
        function __system_call
        mv      a7, a0
        mv      a0, a1
        mv      a1, a2
        mv      a2, a3
        mv      a3, a4
        mv      a4, a5
        mv      a5, a6
        ecall
        ret
        end_function __system_call

        function __rounding_mode
#ifdef __riscv_flen
        frrm    a0
#else
        li      a0, 0
#endif
        ret
        end_function __rounding_mode

        function __raise_float_flags
#ifdef __riscv_flen
        csrs    fflags, a0
#endif
        ret
        end_function __raise_float_flags
