/* Arithmetic on `double` in software. */
#include "soft_float.h"

ARITHMETIC(f64, df)
COMPARISONS(f64, df)
INTEGER_CONVERSIONS(f64, df)
CONVERSION(__extendsfdf2, f32, f64)
CONVERSION(__truncdfsf2, f64, f32)
