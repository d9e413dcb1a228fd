/* The operations that the compiler leaves to the library. */
#include "random.h"

#include <complex.h>
#include <math.h>

#define ABSORB(Type, value) absorb(&(Type){value}, _Generic((Type)0, long double: LONG_DOUBLE_BYTES, default: sizeof(Type)))

static uint64_t operand(void) { return below(6) ? random_bits() >> below(64) : ~(uint64_t)0 << below(64); }

#define INTEGERS(Unsigned, Signed, left, right) \
    ABSORB(Unsigned, left * right); \
    ABSORB(Unsigned, left / right); \
    ABSORB(Unsigned, left % right); \
    ABSORB(Signed, (Signed)(left | 1) / (Signed)right); \
    ABSORB(Signed, (Signed)(left | 1) % (Signed)right); \
    ABSORB(Unsigned, left << right % (8 * sizeof left)); \
    ABSORB(Unsigned, left >> right % (8 * sizeof left)); \
    ABSORB(Signed, (Signed)left >> right % (8 * sizeof left)); \
    ABSORB(float, left); \
    ABSORB(float, (Signed)left); \
    ABSORB(double, left); \
    ABSORB(double, (Signed)left); \
    ABSORB(long double, left); \
    ABSORB(long double, (Signed)left); \
    ABSORB(_Float128, (Signed)left); \
    ABSORB(Unsigned, (double)(left / 2)); \
    ABSORB(Signed, (float)((Signed)left / 2)); \
    ABSORB(Signed, (long double)(Signed)left / 3);

#define UNFUSED(a, b, c) ((a) * (b) + (c))

#define FLOATS(Type, fused, left, right) \
    { \
        volatile Type a = (Type)left / 7, b = -(Type)right, product = a * b; \
        ABSORB(Type, a + b); \
        ABSORB(Type, a - b); \
        ABSORB(Type, a / b); \
        ABSORB(Type, fused(a, b, -product)); \
        ABSORB(float, a); \
        ABSORB(double, a); \
        ABSORB(long double, a); \
        b = below(8) ? below(2) ? a : -b : NAN; \
        ABSORB(int, (a < b) | (a <= b) << 1 | (a > b) << 2 | (a >= b) << 3 | (a == b) << 4 | (a != b) << 5 | isunordered(a, b) << 6); \
    }

int main(void) {
    for (int round = 0; round < 3000; round++) {
        uint64_t left = operand(), right = operand();
        right += right == 0;
        INTEGERS(uint64_t, int64_t, left, right)
        ABSORB(int, __builtin_clzll(right) | __builtin_ctzll(right) << 8 | __builtin_popcountll(left) << 16);
        ABSORB(uint64_t, __builtin_bswap64(left));
        FLOATS(float, fmaf, left, right)
        FLOATS(double, fma, left, right)
        FLOATS(long double, fmal, left, right)
        FLOATS(_Float128, UNFUSED, left, right)
    }
    report("64 bits");
#ifdef __SIZEOF_INT128__
    for (int round = 0; round < 3000; round++) {
        unsigned __int128 left = operand(), right = operand();
        left = (left << 64 | operand()) >> (below(2) ? below(128) : 0);
        right = (right << 64 | operand()) >> (below(2) ? below(128) : 0);
        right += right == 0;
        INTEGERS(unsigned __int128, __int128, left, right)
    }
    report("128 bits");
#endif
    volatile double complex values[] = {CMPLX(3, 4), CMPLX(1, -2), CMPLX(0, 0), CMPLX(INFINITY, NAN)};
    for (int pair = 0; pair < 16; pair++) {
        double complex product = values[pair / 4] * values[pair % 4], quotient = values[pair / 4] / values[pair % 4];
        printf("%g %g\n", fabs(cabs(product)), fabs(cabs(quotient)));
    }
}
