/* Any program that prints needs these, so they are in assembly, which is built in a fraction of the time. */
#include "find.h"

        .section .bss.__has_avx2, "aw", @nobits
        .globl  __has_avx2
        .hidden __has_avx2
__has_avx2:
        .zero   1

/* Code that runs before this constructor does, or without it, uses SSE2. */
        .section .init_array.00000, "aw", @init_array
        .p2align 3
        .quad   __look_for_avx2

        .text
        .type   __look_for_avx2, @function
__look_for_avx2:
        pushq   %rbx
        movl    $1, %eax
        cpuid
        btl     $27, %ecx               /* the system says which registers it saves */
        jnc     1f
        xorl    %ecx, %ecx
        xgetbv
        notl    %eax
        testb   $6, %al                 /* both halves of the wide ones */
        jnz     1f
        movl    $7, %eax
        cpuid
        notl    %ebx
        testl   $0x128, %ebx            /* AVX2, BMI1 and BMI2 */
        setz    __has_avx2(%rip)
1:      popq    %rbx
        ret
        end_function __look_for_avx2

        .macro  distance
        subq    %rdi, %rax
        .endm

        .macro  address_if_wanted
        xorl    %ecx, %ecx
        cmpb    %sil, (%rax)
        cmovne  %rcx, %rax
        .endm

        .macro  address_if_within_count
        movq    %rax, %r8
        subq    %rdi, %r8
        xorl    %ecx, %ecx
        cmpq    %rdx, %r8
        cmovae  %rcx, %rax
        .endm

        define  strlen, distance, zero=1
        define  strchr, address_if_wanted, zero=1, wanted=1
        define  memchr, address_if_within_count, wanted=1, count=%rdx
