/* Where every program starts. The kernel leaves argc, argv, the environment and the auxiliary
   vector on the stack, one after another, and the stack pointer a multiple of 16. */
#include "functions.h"

        function _start
        xorl    %ebp, %ebp              /* ends the chain of frames */
        movq    %rsp, %rdi
        call    __start_program
        end_function _start

/* The argument points to a module's number and an offset. A static program is its only module,
   and its thread's control block says where the variables begin. */
        function __tls_get_addr
        movq    %fs:8, %rax
        addq    8(%rdi), %rax
        ret
        end_function __tls_get_addr
