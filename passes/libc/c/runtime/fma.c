/* Multiplication and addition with a single rounding. */
#include "soft_float.h"

FUSED_MULTIPLY_ADD(fmal, f128)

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
