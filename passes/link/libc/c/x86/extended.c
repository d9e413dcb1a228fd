/* Conversions between the x87's format and binary128. Both have a sign and 15 bits of exponent.
   The x87's has 49 bits of fraction fewer, and stores the leading bit that binary128 leaves out. */
#include "../machine.h"
#include "../runtime/words.h"

typedef union {
    long double real;
    struct {
        Word significand;
        unsigned short sign_and_exponent;
    };
} Extended;

typedef union {
    _Float128 real;
    Double bits;
} Quad;

enum { ALL_ONES = 0x7fff, EXTRA_BITS = 49 };

#define LEADING_BIT (1UL << 63)
#define QUIET_BIT (1UL << 62)

_Float128 __extendxftf2(long double value) {
    Extended number = {value};
    Word fraction = number.significand & ~LEADING_BIT;
    if ((number.sign_and_exponent & ALL_ONES) == ALL_ONES && fraction) {
        __raise_float_flags(fraction & QUIET_BIT ? 0 : INVALID);
        fraction |= QUIET_BIT;
    }
    return (Quad){.bits = (Double)number.sign_and_exponent << 112 | (Double)fraction << EXTRA_BITS}.real;
}

long double __trunctfxf2(_Float128 value) {
    Double bits = (Quad){value}.bits;
    /* The exponent stays above the fraction, so that rounding carries into it. */
    Double kept = bits << 1 >> (EXTRA_BITS + 1);
    Word dropped = LOW(bits) << (64 - EXTRA_BITS);
    int is_negative = bits >> 127;
    if (kept >> 63 == ALL_ONES) {
        if (LOW(kept) << 1 || dropped) {
            __raise_float_flags(kept & QUIET_BIT ? 0 : INVALID);
            kept |= QUIET_BIT;
        }
    } else if (dropped) {
        kept += rounds_up(is_negative, dropped >> 63, dropped << 1 != 0, kept & 1);
        __raise_float_flags(INEXACT | (kept >> 63 == 0 ? TOO_SMALL : kept >> 63 == ALL_ONES ? TOO_LARGE : 0));
    }
    int exponent = kept >> 63;
    Word significand = (LOW(kept) & ~LEADING_BIT) | (exponent ? LEADING_BIT : 0);
    return (Extended){.significand = significand, .sign_and_exponent = is_negative << 15 | exponent}.real;
}
