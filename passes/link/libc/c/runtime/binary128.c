/* Arithmetic on `_Float128`, which is RISC-V's `long double`, in software. */
#include "soft_float.h"

ARITHMETIC(f128, tf)
COMPARISONS(f128, tf)
INTEGER_CONVERSIONS(f128, tf)
CONVERSION(__extendsftf2, f32, f128)
CONVERSION(__extenddftf2, f64, f128)
CONVERSION(__trunctfsf2, f128, f32)
CONVERSION(__trunctfdf2, f128, f64)
