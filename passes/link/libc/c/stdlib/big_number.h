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

/* A binary floating-point format. The precision counts the leading bit, which only the x87's format
   stores. The exponent lies above the stored bits of the significand, and the sign above that. */
struct format {
    int precision, stored_bits, exponent_bits;
};

#define FLOAT_FORMAT ((struct format){24, 23, 8})
#define DOUBLE_FORMAT ((struct format){53, 52, 11})
#if __LDBL_MANT_DIG__ == 64
#define LONG_DOUBLE_FORMAT ((struct format){64, 64, 15})
#else
#define LONG_DOUBLE_FORMAT ((struct format){113, 112, 15})
#endif

#define STORES_LEADING_BIT(format) (__LDBL_MANT_DIG__ == 64 && (format).stored_bits == (format).precision)

void __big_normalize(Big *number);
int __big_bit_length(const Big *number);
void __big_multiply_add(Big *number, uint32_t factor, uint32_t addend);
void __big_shift_left(Big *number, int bits);

/* Gives the remainder. */
uint32_t __big_divide(Big *number, uint32_t divisor);

/* Gives whether any bit that was dropped was set. */
int __big_shift_right(Big *number, int bits);

#endif
