        .globl  _start
_start: li      a0, 40
        call    add
        lui     a0, %hi(total)
        lw      a0, %lo(total)(a0)
        li      a7, 93
        ecall
