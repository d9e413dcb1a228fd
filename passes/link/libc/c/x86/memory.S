/* Copying and filling memory, sixteen bytes at a time. A short block is handled as a
   first and a last piece that may overlap, which takes no loop. */
#include "functions.h"

/* From this many bytes, `rep stosb` repays the time that it takes to start. Copies do without
   `rep movsb`, which some processors run a byte at a time for some pairs of addresses. */
#define LONG_BLOCK 2048

        .macro  move_64 from, to
        movups  0\from, %xmm0
        movups  16\from, %xmm1
        movups  32\from, %xmm2
        movups  48\from, %xmm3
        movups  %xmm0, 0\to
        movups  %xmm1, 16\to
        movups  %xmm2, 32\to
        movups  %xmm3, 48\to
        .endm

/* Each piece is loaded before a store can reach it, so one function serves for both. */
        function memmove
        .globl  memcpy
        .type   memcpy, @function
memcpy:
        movq    %rdi, %rax
        cmpq    $16, %rdx
        jb      .Lmove_under_16
        movups  (%rsi), %xmm4
        movups  -16(%rsi,%rdx), %xmm11
        cmpq    $32, %rdx
        ja      .Lmove_over_32
        movups  %xmm4, (%rdi)
        movups  %xmm11, -16(%rdi,%rdx)
        ret
.Lmove_under_16:
        cmpl    $8, %edx
        jb      1f
        movq    (%rsi), %rcx
        movq    -8(%rsi,%rdx), %rsi
        movq    %rcx, (%rdi)
        movq    %rsi, -8(%rdi,%rdx)
        ret
1:      cmpl    $4, %edx
        jb      2f
        movl    (%rsi), %ecx
        movl    -4(%rsi,%rdx), %esi
        movl    %ecx, (%rdi)
        movl    %esi, -4(%rdi,%rdx)
        ret
2:      testl   %edx, %edx
        jz      3f
        movl    %edx, %r8d
        shrl    %r8d
        movzbl  (%rsi), %ecx
        movzbl  (%rsi,%r8), %r9d
        movzbl  -1(%rsi,%rdx), %esi
        movb    %cl, (%rdi)
        movb    %r9b, (%rdi,%r8)
        movb    %sil, -1(%rdi,%rdx)
3:      ret
.Lmove_over_32:
        movups  16(%rsi), %xmm5
        movups  -32(%rsi,%rdx), %xmm10
        cmpq    $64, %rdx
        jbe     .Lmove_store_64
        movups  32(%rsi), %xmm6
        movups  48(%rsi), %xmm7
        movups  -64(%rsi,%rdx), %xmm8
        movups  -48(%rsi,%rdx), %xmm9
        cmpq    $128, %rdx
        ja      .Lmove_middle
.Lmove_store_128:
        movups  %xmm6, 32(%rdi)
        movups  %xmm7, 48(%rdi)
        movups  %xmm8, -64(%rdi,%rdx)
        movups  %xmm9, -48(%rdi,%rdx)
.Lmove_store_64:
        movups  %xmm4, (%rdi)
        movups  %xmm5, 16(%rdi)
        movups  %xmm10, -32(%rdi,%rdx)
        movups  %xmm11, -16(%rdi,%rdx)
        ret

/* The first and the last 64 bytes are in registers. %rcx is the offset of the next 64 between
   them, chosen so that the stores are aligned. */
.Lmove_middle:
        movq    %rdi, %r8
        subq    %rsi, %r8
        cmpq    %rdx, %r8
        jb      .Lmove_downwards
        leaq    64(%rdi), %rcx
        andq    $-16, %rcx
        subq    %rdi, %rcx
        leaq    -64(%rdx), %r8
        .p2align 4
2:      move_64 "(%rsi,%rcx)", "(%rdi,%rcx)"
        addq    $64, %rcx
        cmpq    %r8, %rcx
        jb      2b
        jmp     .Lmove_store_128
.Lmove_downwards:
        leaq    -113(%rdi,%rdx), %rcx
        andq    $-16, %rcx
        subq    %rdi, %rcx
        .p2align 4
1:      move_64 "(%rsi,%rcx)", "(%rdi,%rcx)"
        subq    $64, %rcx
        jg      1b
        jmp     .Lmove_store_128
        end_function memmove
        end_function memcpy

        function memset
        movq    %rdi, %rax
        movzbl  %sil, %esi
        movabsq $0x0101010101010101, %rcx
        imulq   %rcx, %rsi
        cmpq    $16, %rdx
        jb      .Lset_under_16
        movq    %rsi, %xmm0
        punpcklqdq %xmm0, %xmm0
        movups  %xmm0, (%rdi)
        movups  %xmm0, -16(%rdi,%rdx)
        cmpq    $32, %rdx
        jbe     1f
        movups  %xmm0, 16(%rdi)
        movups  %xmm0, -32(%rdi,%rdx)
        cmpq    $64, %rdx
        ja      .Lset_over_64
1:      ret
.Lset_over_64:
        cmpq    $LONG_BLOCK, %rdx
        jae     .Lset_long
        leaq    -64(%rdi,%rdx), %rdx
        movups  %xmm0, (%rdx)
        movups  %xmm0, 16(%rdx)
        addq    $32, %rdi
        andq    $-16, %rdi
        jmp     2f
        .p2align 4
1:      movaps  %xmm0, (%rdi)
        movaps  %xmm0, 16(%rdi)
        movaps  %xmm0, 32(%rdi)
        movaps  %xmm0, 48(%rdi)
        addq    $64, %rdi
2:      cmpq    %rdx, %rdi
        jb      1b
        ret
.Lset_long:
        movq    %rdx, %rcx
        xchgq   %rax, %rsi
        rep stosb
        movq    %rsi, %rax
        ret
.Lset_under_16:
        cmpl    $8, %edx
        jb      1f
        movq    %rsi, (%rdi)
        movq    %rsi, -8(%rdi,%rdx)
        ret
1:      cmpl    $4, %edx
        jb      2f
        movl    %esi, (%rdi)
        movl    %esi, -4(%rdi,%rdx)
        ret
2:      testl   %edx, %edx
        jz      3f
        movb    %sil, (%rdi)
        movb    %sil, -1(%rdi,%rdx)
        shrl    %edx
        movb    %sil, (%rdi,%rdx)
3:      ret
        end_function memset
