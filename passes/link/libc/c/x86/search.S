/* Searching strings, sixteen bytes at a time. A read may run past the end of the string, but never
   into another page: it is aligned, or its place in the page has been checked. `pcmpeqb` and
   `pmovmskb` turn sixteen bytes into sixteen bits that say which of them match. */
#include "functions.h"

/* Fills %xmm1 with the byte in %sil. */
        .macro  spread_wanted_byte
        movd    %esi, %xmm1
        punpcklbw %xmm1, %xmm1
        punpcklwd %xmm1, %xmm1
        pshufd  $0, %xmm1, %xmm1
        .endm

/* Leaves in %rax the address of the first byte from %rdi on that `match` marks. It is a macro that
   gives in %edx the bits for the aligned block at %rax. Those before the start are shifted out. */
        .macro  find_first match
        movq    %rdi, %rax
        andq    $-16, %rax
        \match
        movl    %edi, %ecx
        andl    $15, %ecx
        shrl    %cl, %edx
        testl   %edx, %edx
        cmovnz  %rdi, %rax
        jnz     2f
        .p2align 4
1:      addq    $16, %rax
        \match
        testl   %edx, %edx
        jz      1b
2:      bsfl    %edx, %edx
        addq    %rdx, %rax
        .endm

        .macro  match_wanted
        movdqa  (%rax), %xmm0
        pcmpeqb %xmm1, %xmm0
        pmovmskb %xmm0, %edx
        .endm

/* %xmm2 is zero. The least of a byte and its difference from the wanted one is zero for either. */
        .macro  match_wanted_or_zero
        movdqa  (%rax), %xmm0
        pxor    %xmm1, %xmm0
        pminub  (%rax), %xmm0
        pcmpeqb %xmm2, %xmm0
        pmovmskb %xmm0, %edx
        .endm

        function strlen
        pxor    %xmm1, %xmm1
        find_first match_wanted
        subq    %rdi, %rax
        ret
        end_function strlen

        function strchr
        spread_wanted_byte
        pxor    %xmm2, %xmm2
        find_first match_wanted_or_zero
        xorl    %edx, %edx
        cmpb    %sil, (%rax)
        cmovne  %rdx, %rax
        ret
        end_function strchr

/* Distances from the start are compared with the count, since the end may be past any address. */
        function memchr
        movq    %rdx, %r8
        testq   %rdx, %rdx
        jz      3f
        spread_wanted_byte
        movq    %rdi, %rax
        andq    $-16, %rax
        match_wanted
        movl    %edi, %ecx
        andl    $15, %ecx
        shrl    %cl, %edx
        xorl    %ecx, %ecx
        testl   %edx, %edx
        jnz     2f
        .p2align 4
1:      addq    $16, %rax
        movq    %rax, %rcx
        subq    %rdi, %rcx
        cmpq    %r8, %rcx
        jae     3f
        match_wanted
        testl   %edx, %edx
        jz      1b
2:      bsfl    %edx, %edx
        addq    %rdx, %rcx
        cmpq    %r8, %rcx
        jae     3f
        leaq    (%rdi,%rcx), %rax
        ret
3:      xorl    %eax, %eax
        ret
        end_function memchr

/* The two strings are seldom aligned alike, so near the end of a page this goes byte by byte. */
        .macro  branch_near_page_end pointer, target
        movl    \pointer, %eax
        andl    $4095, %eax
        cmpl    $4096 - 16, %eax
        ja      \target
        .endm

        function strcmp
        pxor    %xmm2, %xmm2
1:      branch_near_page_end %edi, 3f
        branch_near_page_end %esi, 3f
        movdqu  (%rdi), %xmm0
        movdqu  (%rsi), %xmm1
        pcmpeqb %xmm0, %xmm1
        pminub  %xmm0, %xmm1            /* zero where the bytes differ or the strings end */
        pcmpeqb %xmm2, %xmm1
        pmovmskb %xmm1, %ecx
        testl   %ecx, %ecx
        jnz     2f
        addq    $16, %rdi
        addq    $16, %rsi
        jmp     1b
2:      bsfl    %ecx, %ecx
        movzbl  (%rdi,%rcx), %eax
        movzbl  (%rsi,%rcx), %edx
        subl    %edx, %eax
        ret
3:      movzbl  (%rdi), %eax
        movzbl  (%rsi), %edx
        subl    %edx, %eax
        jnz     4f
        incq    %rdi
        incq    %rsi
        testl   %edx, %edx
        jnz     1b
4:      ret
        end_function strcmp
