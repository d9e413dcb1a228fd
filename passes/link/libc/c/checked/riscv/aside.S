/* Ways into shadow.c for cold code, which keep the program's registers.

   The arguments are in t3, t4, t2, t6 and ra, and the result is in t3. Those and ra are overwritten,
   and so is t5, in which compiled code keeps nothing. */
#include "../../riscv/registers.h"

#define WORD (__riscv_xlen / 8)

/* What SHADOW and SOURCE flip in an address. */
#if __riscv_xlen == 64
#define MIRROR_BIT (1 << 34)
#define SOURCE_BITS (1 << 33)
#else
#define MIRROR_BIT (1 << 31)
#define SOURCE_BITS (3 << 30)
#endif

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

        .irp    name, load, synchronise, narrow, set, send, send_bytes, receive, receive_bytes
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
        li      t5, MIRROR_BIT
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

/* Nor does the copy of an aligned word that is wholly set or wholly untouched, as in a tagged union. */
        .macro  branch_unless_plain shadow, target
        beqz    \shadow, 1f
        bne     \shadow, t5, \target
1:
        .endm

        function __check_copy_aside
        or      t5, t3, t4
        andi    t5, t5, WORD - 1
        addi    t6, t2, -WORD
        or      t5, t5, t6
        bnez    t5, 3f
        li      t5, MIRROR_BIT
        xor     t2, t3, t5
        xor     t6, t4, t5
        LOAD    t2, 0(t2)
        LOAD    t6, 0(t6)
        LOAD    t5, __check_untouched
        branch_unless_plain t2, 2f
        branch_unless_plain t6, 2f
        li      t5, MIRROR_BIT
        xor     t2, t3, t5
        STORE   t6, 0(t2)
        beqz    t6, 4f
        li      t5, SOURCE_BITS
        xor     t3, t3, t5
        xor     t4, t4, t5
        LOAD    t4, 0(t4)
        STORE   t4, 0(t3)
4:      ret
2:      li      t2, WORD
3:      go_to   __check_copy
        end_function __check_copy_aside
