/* What threads need that C cannot say. */
#include "registers.h"

/* long __clone(flags, stack, id, thread_pointer, function, argument). The kernel leaves the new
   thread the registers that hold the last two. */
        function __clone
        mv      t1, a4
        mv      a4, a2
        li      a7, 220
        ecall
        beqz    a0, 1f
        ret
1:      mv      a0, a5
        li      ra, 0                   /* ends the chain of calls */
        li      s0, 0
        jr      t1
        end_function __clone

        function __thread_pointer
        mv      a0, tp
        ret
        end_function __thread_pointer

/* int __swap(int *word, int value). This is `amoswap.w.aqrl a0, a1, (a0)` whatever the target's
   extensions, since Linux runs on no processor without it. */
        function __swap
        .4byte  0x0eb5252f
        ret
        end_function __swap
