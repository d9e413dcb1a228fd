/* Arithmetic on `float` in software. */
#include "soft_float.h"

ARITHMETIC(f32, sf)
COMPARISONS(f32, sf)
INTEGER_CONVERSIONS(f32, sf)
