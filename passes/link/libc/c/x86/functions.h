/* Each function has a section of its own, so that the linker can drop it. */
        .macro  function name
        .section .text.\name, "ax"
        .p2align 4
        .globl  \name
        .type   \name, @function
\name:
        .endm

        .macro  end_function name
        .size   \name, . - \name
        .endm
