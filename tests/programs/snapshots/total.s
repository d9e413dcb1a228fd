        .globl  add, total
add:    la      t0, total
        lw      t1, 0(t0)
        add     t1, t1, a0
        sw      t1, 0(t0)
        ret

        .data
total:  .word   2
