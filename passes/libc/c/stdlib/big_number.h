/* Unsigned integers of up to 40,000 bits, for converting floating-point numbers exactly. That is
   enough for the 11,564 significant digits that the smallest binary128 numbers have. */
#ifndef BIG_NUMBER_H
#define BIG_NUMBER_H

#include <stdint.h>

typedef struct {
    /* The highest limb in use is never zero. */
    int length;
    uint32_t limbs[1280];
} Big;

/* An IEEE 754 binary format. The precision counts the leading bit, which is not stored. */
struct format {
    int precision, exponent_bits;
};

#define FLOAT_FORMAT ((struct format){24, 8})
#define DOUBLE_FORMAT ((struct format){53, 11})
#define LONG_DOUBLE_FORMAT ((struct format){113, 15})

void __big_normalize(Big *number);
int __big_bit_length(const Big *number);
void __big_multiply_add(Big *number, uint32_t factor, uint32_t addend);
void __big_shift_left(Big *number, int bits);

/* Gives the remainder. */
uint32_t __big_divide(Big *number, uint32_t divisor);

/* Gives whether any bit that was dropped was set. */
int __big_shift_right(Big *number, int bits);

#endif
