/* Where every program starts. The kernel leaves argc, argv, the environment and the auxiliary
   vector on the stack, one after another, and the stack pointer a multiple of 16. */
#include "functions.h"

        function _start
        xorl    %ebp, %ebp              /* ends the chain of frames */
        movq    %rsp, %rdi
        call    __start_program
        end_function _start

#ifdef __PIC__
/* The argument points to a module's number and an offset. The loader has left the thread a vector
   with 16 bytes for each module, the first 8 of which say where its variables begin. In a static
   program the linker has replaced every call. */
        function __tls_get_addr
        movq    (%rdi), %rax
        shlq    $4, %rax
        addq    %fs:8, %rax
        movq    (%rax), %rax
        addq    8(%rdi), %rax
        ret
        end_function __tls_get_addr
#endif
