/* Where every program starts. The kernel leaves argc, argv, the environment and the auxiliary
   vector on the stack, one after another. */
#include "registers.h"

        function _start
        .option push
        .option norelax
        lla     gp, __global_pointer$
        .option pop
        mv      a0, sp
        li      s0, 0                   /* ends the chain of frames */
        call    __start_program
        end_function _start

        function __set_thread_pointer
        mv      tp, a0
        ret
        end_function __set_thread_pointer

/* The only module is the executable. The psABI biases its offsets by 0x800. */
        function __tls_get_addr
        LOAD    a0, __riscv_xlen / 8(a0)
        add     a0, a0, tp
        addi    a0, a0, 0x400
        addi    a0, a0, 0x400
        ret
        end_function __tls_get_addr
