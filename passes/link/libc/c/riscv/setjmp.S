/* Non-local jumps: save and restore the registers that a call preserves. */
#include "registers.h"

        .macro  each_register integer, float
        \integer ra, 0(a0)
        \integer sp, 8(a0)
        .irp    n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
        \integer s\n, 16 + 8 * \n(a0)
#ifdef FLOAT_LOAD
        \float  fs\n, 112 + 8 * \n(a0)
#endif
        .endr
        .endm

        function setjmp
        li      a1, 0
        .globl  _setjmp, sigsetjmp
        .set    _setjmp, setjmp
sigsetjmp:
        each_register STORE, FLOAT_STORE
        sw      a1, 208(a0)
        beqz    a1, 1f
        addi    a2, a0, 216             /* rt_sigprocmask(SIG_BLOCK, NULL, &mask, 8) */
        li      a0, 0
        li      a1, 0
        li      a3, 8
        li      a7, 135
        ecall
1:      li      a0, 0
        ret
        end_function setjmp

        function longjmp
        .globl  _longjmp, siglongjmp
        .set    _longjmp, longjmp
        .set    siglongjmp, longjmp
        each_register LOAD, FLOAT_LOAD
        seqz    t0, a1                  /* setjmp must not seem to return 0 again */
        add     t0, t0, a1
        lw      t1, 208(a0)
        beqz    t1, 1f
        addi    a1, a0, 216             /* rt_sigprocmask(SIG_SETMASK, &mask, NULL, 8) */
        li      a0, 2
        li      a2, 0
        li      a3, 8
        li      a7, 135
        ecall
1:      mv      a0, t0
        ret
        end_function longjmp
