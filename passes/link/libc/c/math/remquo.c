/* The remainder with the low three bits of the quotient (C17 7.12.10.3), by long division. Each
   subtraction is of numbers within a factor of two of each other, and so is exact. */
#include "real.h"

Real F(remquo)(Real x, Real y, int *quotient) {
    *quotient = 0;
    if (isunordered(x, y))
        return x + y;
    if (isinf(x) || y == 0)
        return domain_error();
    Real rest = F(fabs)(x), divisor = F(fabs)(y);
    if (divisor <= LIMIT(MAX) / 8)
        rest = F(fmod)(rest, 8 * divisor);
    int bits = 0;
    for (int bit = 4; bit > 0; bit /= 2)
        if (divisor <= LIMIT(MAX) / bit && rest >= bit * divisor)
            rest -= bit * divisor, bits += bit;
    if (rest > divisor - rest || (rest == divisor - rest && bits % 2))
        rest -= divisor, bits++;
    *quotient = !signbit(x) == !signbit(y) ? bits : -bits;
    return signbit(x) ? -rest : rest;
}
