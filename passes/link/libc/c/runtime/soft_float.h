/* libgcc's floating-point helpers, over Berkeley SoftFloat. "sf", "df" and "tf" in a name mean 32,
   64 and 128 bits. They use the processor's rounding mode and flags, where it has them. */
#ifndef SOFT_FLOAT_H
#define SOFT_FLOAT_H

#include "../machine.h"
#include "../settings/platform.h"

#include <softfloat.h>

typedef float c_f32;
typedef double c_f64;
typedef _Float128 c_f128;
typedef union { c_f32 real; float32_t bits; } both_f32;
typedef union { c_f64 real; float64_t bits; } both_f64;
typedef union { c_f128 real; float128_t bits; } both_f128;

#define BITS_OF(format, value) ((both_##format){value}.bits)

/* The body of a helper that gives the value of a call to SoftFloat, as a C value of `Type`. */
#define RETURN(Type, call, unwrap) \
    { \
        softfloat_roundingMode = __rounding_mode(); \
        softfloat_exceptionFlags = 0; \
        Type result = call; \
        __raise_float_flags(softfloat_exceptionFlags); \
        return result unwrap; \
    }
#define RETURN_REAL(format, call) RETURN(both_##format, {.bits = call}, .real)

#define BINARY(name, format, operation) \
    c_##format name(c_##format left, c_##format right) \
        RETURN_REAL(format, format##_##operation(BITS_OF(format, left), BITS_OF(format, right)))

#define ARITHMETIC(format, code) \
    BINARY(__add##code##3, format, add) \
    BINARY(__sub##code##3, format, sub) \
    BINARY(__mul##code##3, format, mul) \
    BINARY(__div##code##3, format, div)

/* The result compares with zero as the operands compare with each other. For unordered operands it
   makes the comparison in the name false. */
#define COMPARISON(name, format, expression) \
    long name(c_##format left, c_##format right) { \
        __typeof__(BITS_OF(format, left)) a = BITS_OF(format, left), b = BITS_OF(format, right); \
        RETURN(long, expression, ) \
    }

#define COMPARISONS(format, code) \
    COMPARISON(__eq##code##2, format, !format##_eq(a, b)) \
    COMPARISON(__ne##code##2, format, !format##_eq(a, b)) \
    COMPARISON(__lt##code##2, format, -format##_lt(a, b)) \
    COMPARISON(__le##code##2, format, !format##_le(a, b)) \
    COMPARISON(__gt##code##2, format, format##_lt(b, a)) \
    COMPARISON(__ge##code##2, format, format##_le(b, a) - 1) \
    COMPARISON(__unord##code##2, format, !format##_eq(a, a) || !format##_eq(b, b))

#define INTEGER_CONVERSION(format, Integer, integer, from_name, to_name) \
    c_##format from_name(Integer value) RETURN_REAL(format, integer##_to_##format(value)) \
    Integer to_name(c_##format value) RETURN(Integer, format##_to_##integer##_r_minMag(BITS_OF(format, value), true), )

#define INTEGER_CONVERSIONS(format, code) \
    INTEGER_CONVERSION(format, int32_t, i32, __floatsi##code, __fix##code##si) \
    INTEGER_CONVERSION(format, uint32_t, ui32, __floatunsi##code, __fixuns##code##si) \
    INTEGER_CONVERSION(format, int64_t, i64, __floatdi##code, __fix##code##di) \
    INTEGER_CONVERSION(format, uint64_t, ui64, __floatundi##code, __fixuns##code##di)

#define CONVERSION(name, from, to) c_##to name(c_##from value) RETURN_REAL(to, from##_to_##to(BITS_OF(from, value)))

#define FUSED_MULTIPLY_ADD(name, format) \
    c_##format name(c_##format x, c_##format y, c_##format z) \
        RETURN_REAL(format, format##_mulAdd(BITS_OF(format, x), BITS_OF(format, y), BITS_OF(format, z)))

#endif
