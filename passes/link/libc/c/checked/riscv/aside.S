/* Ways into shadow.c for cold code, which keep the program's registers.

   The arguments are in t3, t4, t2, t6 and ra, and the result is in t3. Those and ra are overwritten,
   and so is t5, in which compiled code keeps nothing. */
#include "../../riscv/registers.h"

#define WORD (__riscv_xlen / 8)

        .macro  each_register do
        .set    offset, 0
        .irp    register, ra, t0, t1, a0, a1, a2, a3, a4, a5, a6, a7
        \do     \register, offset(sp)
        .set    offset, offset + WORD
        .endr
        .endm

        .macro  go_to name
        addi    sp, sp, -12 * WORD
        each_register STORE
        mv      a0, t3
        mv      a1, t4
        mv      a2, t2
        mv      a3, t6
        mv      a4, ra
        call    \name
        mv      t3, a0
        each_register LOAD
        addi    sp, sp, 12 * WORD
        ret
        .endm

        .irp    name, load, synchronise, narrow, copy, set, send, send_bytes, receive, receive_bytes
        function __check_\name\()_aside
        go_to   __check_\name
        end_function __check_\name\()_aside
        .endr

/* The commonest case by far is the first store of a set value, and needs no registers saved. */
        .macro  clear_if_untouched size, load, store
        andi    t2, t6, 31
        addi    t2, t2, -\size
        bnez    t2, 1f
        \load   t2, 0(t5)
        \load   t4, __check_untouched
        bne     t2, t4, 2f
        \store  zero, 0(t5)
        ret
1:
        .endm

        function __check_store_aside
        bnez    t4, 3f
        li      t5, 1 << (31 + 3 * (WORD / 8))
        xor     t5, t5, t3
#if __riscv_xlen == 64
        clear_if_untouched 8, ld, sd
#endif
        clear_if_untouched 1, lb, sb
        clear_if_untouched 4, lw, sw
        clear_if_untouched 2, lh, sh
2:      li      t4, 0
3:      go_to   __check_store
        end_function __check_store_aside
