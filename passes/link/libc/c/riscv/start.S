/* Where every program starts. The kernel leaves argc, argv, the environment and the auxiliary
   vector on the stack, one after another. This file is position-independent only in a dynamic
   program, whose loader also leaves the libraries' constructors and destructors in a0. */
#include "registers.h"

        function _start
        .option push
        .option norelax
        lla     gp, __global_pointer$
        .option pop
#ifdef __PIC__
        mv      a1, a0
#endif
        mv      a0, sp
        li      s0, 0                   /* ends the chain of frames */
        call    __start_program
        end_function _start

        function __set_thread_pointer
        mv      tp, a0
        ret
        end_function __set_thread_pointer

/* The argument points to a module's number and an offset, which the psABI biases by 0x800. The
   executable is module 1, and our loader numbers a library by its distance from that. */
        function __tls_get_addr
        LOAD    a1, 0(a0)
        LOAD    a0, __riscv_xlen / 8(a0)
        add     a0, a0, a1
        add     a0, a0, tp
        addi    a0, a0, 0x800 - 1
        ret
        end_function __tls_get_addr
