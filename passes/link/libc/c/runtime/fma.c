/* Multiplication and addition with a single rounding. */
#include "soft_float.h"

#if __LDBL_MANT_DIG__ == 64
/* The sum is cut to binary128, and made odd if that lost anything. Such a number rounds to the
   shorter format as the exact sum would. */
long double fmal(long double x, long double y, long double z) {
    float128_t a = BITS_OF(f128, x), b = BITS_OF(f128, y), c = BITS_OF(f128, z);
    /* Rounding down twice is as good as once, and that mode alone makes a sum of zero negative. */
    softfloat_roundingMode = __rounding_mode() == DOWNWARD ? DOWNWARD : TOWARD_ZERO;
    softfloat_exceptionFlags = 0;
    both_f128 sum = {.bits = f128_mulAdd(a, b, c)};
    if (softfloat_roundingMode == TOWARD_ZERO)
        sum.bits.v[0] |= softfloat_exceptionFlags & INEXACT;
    __raise_float_flags(softfloat_exceptionFlags);
    return sum.real;
}
#else
FUSED_MULTIPLY_ADD(fmal, f128)
#endif

#if __riscv_flen >= 64
double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
#else
FUSED_MULTIPLY_ADD(fma, f64)
#endif

#if __riscv_flen >= 32
float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
#else
FUSED_MULTIPLY_ADD(fmaf, f32)
#endif
