/* The mathematical functions that are one instruction. */
#include <errno.h>
#include <math.h>

#define SQUARE_ROOT(Type, name, instructions, place) \
    Type name(Type x) { \
        if (isless(x, 0)) \
            errno = EDOM; \
        __asm__ volatile(instructions : place(x)); \
        return x; \
    }

SQUARE_ROOT(float, sqrtf, "sqrtss %0, %0", "+x")
SQUARE_ROOT(double, sqrt, "sqrtsd %0, %0", "+x")
SQUARE_ROOT(long double, sqrtl, "fldt %0\n\tfsqrt\n\tfstpt %0", "+m")

#define ROUNDING(Integer, name, Type, instruction) \
    Integer name(Type x) { \
        Integer rounded; \
        __asm__ volatile(instruction " %1, %0" : "=r"(rounded) : "x"(x)); \
        return rounded; \
    }

ROUNDING(long, lrintf, float, "cvtss2si")
ROUNDING(long, lrint, double, "cvtsd2si")
ROUNDING(long long, llrintf, float, "cvtss2si")
ROUNDING(long long, llrint, double, "cvtsd2si")
