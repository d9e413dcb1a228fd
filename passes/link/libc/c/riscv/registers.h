/* Loads and stores of whole registers, for assembly that serves both RV32 and RV64. */
#if __riscv_xlen == 64
#define LOAD ld
#define STORE sd
#else
#define LOAD lw
#define STORE sw
#endif

/* Only the registers that the calling convention preserves have to be saved. */
#if defined __riscv_float_abi_double
#define FLOAT_LOAD fld
#define FLOAT_STORE fsd
#elif defined __riscv_float_abi_single
#define FLOAT_LOAD flw
#define FLOAT_STORE fsw
#endif

        .macro  function name
        .section .text.\name, "ax"
        .globl  \name
        .type   \name, @function
\name:
        .endm

        .macro  end_function name
        .size   \name, . - \name
        .endm
