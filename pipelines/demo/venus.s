# Prints the sum of an array. Venus takes the number of a call in a0.
.data
numbers: .word 3 9 12 18
label:   .string "sum = "

.text
main:
    la t0 numbers
    li t1 4
    li s0 0
next:
    lw t2 0(t0)
    add s0 s0 t2
    addi t0 t0 4
    addi t1 t1 -1
    bnez t1 next

    li a0 4             # print a string
    la a1 label
    ecall
    li a0 1             # print an integer
    mv a1 s0
    ecall
    li a0 11            # print a character
    li a1 '\n'
    ecall
    li a0 10            # exit
    ecall
