# Prints the sum of an array. RARS takes the number of a call in a7.
.eqv PRINT_INT 1
.eqv PRINT_STRING 4
.eqv EXIT 10
.eqv PRINT_CHAR 11

.macro service(%number)
    li a7, %number
    ecall
.end_macro

.data
label:   .asciz "sum = "
numbers: .word 3, 9, 12, 18

.text
main:
    la t0, numbers
    li t1, 4
    li s0, 0
next:
    lw t2, (t0)
    add s0, s0, t2
    addi t0, t0, 4
    addi t1, t1, -1
    bnez t1, next

    la a0, label
    service(PRINT_STRING)
    mv a0, s0
    service(PRINT_INT)
    li a0, '\n'
    service(PRINT_CHAR)
    service(EXIT)
