/* Non-local jumps: save and restore the registers that a call preserves. */
#include "functions.h"

        function setjmp
        xorl    %esi, %esi
        .globl  _setjmp, sigsetjmp
        .set    _setjmp, setjmp
sigsetjmp:
        movq    %rbx, 0(%rdi)
        movq    %rbp, 8(%rdi)
        movq    %r12, 16(%rdi)
        movq    %r13, 24(%rdi)
        movq    %r14, 32(%rdi)
        movq    %r15, 40(%rdi)
        leaq    8(%rsp), %rax           /* the stack pointer once this call has returned */
        movq    %rax, 48(%rdi)
        movq    (%rsp), %rax
        movq    %rax, 56(%rdi)
        movl    %esi, 208(%rdi)
        testl   %esi, %esi
        jz      1f
        leaq    216(%rdi), %rdx         /* rt_sigprocmask(SIG_BLOCK, NULL, &mask, 8) */
        xorl    %edi, %edi
        xorl    %esi, %esi
        movl    $8, %r10d
        movl    $14, %eax
        syscall
1:      xorl    %eax, %eax
        ret
        end_function setjmp

        function longjmp
        .globl  _longjmp, siglongjmp
        .set    _longjmp, longjmp
        .set    siglongjmp, longjmp
        movq    %rdi, %r8
        movl    %esi, %r9d
        cmpl    $0, 208(%r8)
        je      1f
        leaq    216(%r8), %rsi          /* rt_sigprocmask(SIG_SETMASK, &mask, NULL, 8) */
        movl    $2, %edi
        xorl    %edx, %edx
        movl    $8, %r10d
        movl    $14, %eax
        syscall
1:      movl    %r9d, %eax
        cmpl    $1, %eax                /* setjmp must not seem to return 0 again */
        adcl    $0, %eax
        movq    0(%r8), %rbx
        movq    8(%r8), %rbp
        movq    16(%r8), %r12
        movq    24(%r8), %r13
        movq    32(%r8), %r14
        movq    40(%r8), %r15
        movq    56(%r8), %rdx           /* first, in case the buffer is in a frame that is given up */
        movq    48(%r8), %rsp
        jmp     *%rdx
        end_function longjmp
