/* Conversions between 128-bit integers and floating point, built on those of 64 bits. */
#include "words.h"

#if __SIZEOF_LONG__ == 8

/* A wide number is cut to 63 bits and scaled back. Setting the last bit if any were dropped keeps
   the one rounding right. */
#define FROM_INTEGER(Type, name, Integer) \
    Type name(Integer value) { \
        Word magnitude = HIGH(value < 0 ? ~value : value); \
        if (magnitude == 0 && (value >= 0 || (long)LOW(value) < 0)) \
            return value >= 0 ? (Type)LOW(value) : (Type)(long)LOW(value); \
        int shift = 66 - __builtin_clzl(magnitude | 1); \
        long kept = (long)(value >> shift) | (((Double)value & (((Double)1 << shift) - 1)) != 0); \
        return (Type)kept * (Type)((Word)1 << shift / 2) * (Type)((Word)1 << (shift - shift / 2)); \
    }

FROM_INTEGER(float, __floattisf, SignedDouble)
FROM_INTEGER(float, __floatuntisf, Double)
FROM_INTEGER(double, __floattidf, SignedDouble)
FROM_INTEGER(double, __floatuntidf, Double)

/* With 64 bits of precision or more each half is exact, so only their sum rounds. */
#define FROM_HALVES(Type, code) \
    Type __floatti##code(SignedDouble value) { return (long)HIGH(value) * (Type)0x1p64 + LOW(value); } \
    Type __floatunti##code(Double value) { return HIGH(value) * (Type)0x1p64 + LOW(value); }

FROM_HALVES(_Float128, tf)

/* Subtracting the high word is exact, because it only removes leading bits. */
#define TO_INTEGER(Type, code) \
    Double __fixuns##code##ti(Type value) { \
        if (value < (Type)0x1p64) \
            return (Word)value; \
        Word high = value * (Type)0x1p-64; \
        return JOIN(high, (Word)(value - high * (Type)0x1p64)); \
    } \
    SignedDouble __fix##code##ti(Type value) { \
        return value < 0 ? -__fixuns##code##ti(-value) : __fixuns##code##ti(value); \
    }

TO_INTEGER(float, sf)
TO_INTEGER(double, df)
TO_INTEGER(_Float128, tf)

#if __LDBL_MANT_DIG__ == 64
FROM_HALVES(long double, xf)
TO_INTEGER(long double, xf)
#endif

#endif
