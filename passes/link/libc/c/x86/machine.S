/* What C cannot say: system calls, and the way back from a signal handler. */
#include "functions.h"

/* long __system_call(long number, ...). The kernel takes %r10 where a function takes %rcx. */
        function __system_call
        movq    %rdi, %rax
        movq    %rsi, %rdi
        movq    %rdx, %rsi
        movq    %rcx, %rdx
        movq    %r8, %r10
        movq    %r9, %r8
        movq    8(%rsp), %r9
        syscall
        ret
        end_function __system_call

/* Debuggers know a signal's frame by this name and by exactly these two instructions. */
        function __restore_rt
        movq    $15, %rax               /* rt_sigreturn */
        syscall
        end_function __restore_rt
