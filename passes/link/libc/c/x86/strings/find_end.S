/* The searches that give the end where they find nothing. */
#include "find.h"

        .macro  address
        .endm

        .macro  distance_up_to_count
        subq    %rdi, %rax
        cmpq    %rdx, %rax
        cmova   %rdx, %rax
        .endm

        define  strnlen, distance_up_to_count, zero=1, count=%rsi
        define  strchrnul, address, zero=1, wanted=1
