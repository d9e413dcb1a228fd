/* The search from the front for one byte, as assembler macros. vectors.h explains the method.

   Each function is there twice: `width` is 32 bytes with AVX2, and 16 with SSE2. */
#include "../functions.h"

/* An instruction on the vector registers with these numbers, as `to = to OPERATION from`. */
        .macro  combine operation, from, to
        .if width == 32
        v\operation %ymm\from, %ymm\to, %ymm\to
        .else
        \operation %xmm\from, %xmm\to
        .endif
        .endm

        .macro  load offset, to
        .if width == 32
        vmovdqu \offset(%rax), %ymm\to
        .else
        movdqu  \offset(%rax), %xmm\to
        .endif
        .endm

/* Register 0 is zero, and register 1 is full of the wanted byte. This leaves zeros in `to` where the
   search stops. The least of a byte and its difference from the wanted one is zero for either. */
        .macro  mark offset, to
        load    \offset, \to
        .if stops_at_wanted
        combine pxor, 1, \to
        .endif
        .if stops_at_wanted && stops_at_zero
        load    \offset, 4
        combine pminub, 4, \to
        .endif
        .endm

/* Leaves in %ecx a bit for each zero of register 2. */
        .macro  zeros
        combine pcmpeqb, 0, 2
        .if width == 32
        vpmovmskb %ymm2, %ecx
        .else
        pmovmskb %xmm2, %ecx
        .endif
        .endm

        .macro  try_vector found
        mark    0, 2
        zeros
        testl   %ecx, %ecx
        jnz     \found
        .endm

/* Distances from the start are compared with the count, since the end may be past any address. */
        .macro  advance bytes, ended
        addq    $\bytes, %rax
        .if is_counted
        movq    %rax, %r8
        subq    %rdi, %r8
        cmpq    %rdx, %r8
        jae     \ended
        .endif
        .endm

/* Goes from %rdi to the first byte that stops the search, or if it `is_counted`, perhaps to any
   address from the count %rdx on. Then the macro `result` makes the result of that address in %rax. */
        .macro  search result
        combine pxor, 0, 0
        .if stops_at_wanted && width == 32
        vmovd   %esi, %xmm1
        vpbroadcastb %xmm1, %ymm1
        .elseif stops_at_wanted
        movd    %esi, %xmm1
        punpcklbw %xmm1, %xmm1
        punpcklwd %xmm1, %xmm1
        pshufd  $0, %xmm1, %xmm1
        .endif
        movq    %rdi, %rax
        movl    %edi, %ecx
        andl    $4095, %ecx
        cmpl    $4096 - width, %ecx
        ja      6f
        mark    0, 2
        zeros
1:      testl   %ecx, %ecx
        jz      4f
2:      tzcntl  %ecx, %ecx              /* an older processor runs this as `bsf` */
        addq    %rcx, %rax
3:      .if width == 32
        vzeroupper
        .endif
        \result
        ret

4:      andq    $-width, %rax
        .rept   4
        advance width, 3b
        try_vector 2b
        .endr
        addq    $width, %rax
        andq    $-4 * width, %rax
        subq    $4 * width, %rax
        .p2align 5
5:      advance 4*width, 3b
        mark    0, 2
        .irp    index, 1, 2, 3
        mark    \index*width, 3
        combine pminub, 3, 2
        .endr
        zeros
        testl   %ecx, %ecx
        jz      5b
7:      try_vector 2b
        addq    $width, %rax
        jmp     7b

/* The first vector would reach into the next page. Take the last of this one, less its start. */
6:      andq    $-width, %rax
        mark    0, 2
        zeros
        movl    %ecx, %eax
        movl    %edi, %ecx
        andl    $width - 1, %ecx
        shrl    %cl, %eax
        movl    %eax, %ecx
        movq    %rdi, %rax
        jmp     1b
        .endm

        .macro  define name, result, zero=0, wanted=0, count
        .set    stops_at_zero, \zero
        .set    stops_at_wanted, \wanted
        .set    is_counted, 0
        function \name
        .ifnb   \count
        .set    is_counted, 1
        movq    %rdi, %rax
        movq    \count, %rdx
        testq   %rdx, %rdx
        jz      .L\name\()_nothing
        .endif
        cmpb    $0, __has_avx2(%rip)
        je      .L\name\()_narrow
        .set    width, 32
        search  \result
.L\name\()_narrow:
        .set    width, 16
        search  \result
        .ifnb   \count
.L\name\()_nothing:
        \result
        ret
        .endif
        end_function \name
        .endm
