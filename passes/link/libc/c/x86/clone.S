/* What threads need that C cannot say. */
#include "functions.h"

/* long __clone(flags, stack, id, thread_pointer, function, argument). The kernel leaves the new
   thread the argument in %r9, and the function goes on its stack. */
        function __clone
        subq    $16, %rsi
        movq    %r8, (%rsi)
        movq    %rcx, %r8
        movq    %rdx, %r10
        movl    $56, %eax
        syscall
        testq   %rax, %rax
        jz      1f
        ret
1:      xorl    %ebp, %ebp              /* ends the chain of frames */
        movq    (%rsp), %rax
        movq    $0, (%rsp)
        movq    %r9, %rdi
        call    *%rax
        end_function __clone

        function __thread_pointer
        movq    %fs:0, %rax
        ret
        end_function __thread_pointer

/* Fills in another thread's control block: its own address, twice, and this thread's canary. */
        function __copy_control_block
        movq    %rdi, (%rdi)
        movq    %rdi, 16(%rdi)
        movq    %fs:40, %rax
        movq    %rax, 40(%rdi)
        movq    %rdi, %rax
        ret
        end_function __copy_control_block

/* int __swap(int *word, int value) */
        function __swap
        movl    %esi, %eax
        xchgl   %eax, (%rdi)
        ret
        end_function __swap
