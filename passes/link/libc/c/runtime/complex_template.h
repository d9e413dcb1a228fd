/* Multiplication and division of complex numbers with parts of type `Real`, under libgcc's names.

   The plain formulas turn infinities into NaNs. C17 G.5.1 wants a number with an infinite part to
   behave as an infinity, so a result that is all NaN is worked out again from the directions of
   the operands. */
#include <math.h>

typedef union {
    Real parts[2];
    COMPLEX whole;
} Number;

/* Shrinks an infinite number to a finite one with the same direction, and says whether it has. */
static int direction_of(Real *real, Real *imaginary) {
    if (!isinf(*real) && !isinf(*imaginary))
        return 0;
    *real = SUFFIXED(__builtin_copysign)(isinf(*real) != 0, *real);
    *imaginary = SUFFIXED(__builtin_copysign)(isinf(*imaginary) != 0, *imaginary);
    return 1;
}

static Real zero_if_nan(Real part) { return isnan(part) ? SUFFIXED(__builtin_copysign)(0, part) : part; }

COMPLEX MULTIPLY(Real a, Real b, Real c, Real d) {
    Real ac = a * c, bd = b * d, ad = a * d, bc = b * c;
    Number product = {{ac - bd, ad + bc}};
    if (isnan(product.parts[0]) && isnan(product.parts[1])) {
        int has_overflowed = isinf(ac) || isinf(bd) || isinf(ad) || isinf(bc);
        if (direction_of(&a, &b) | direction_of(&c, &d) | has_overflowed) {
            a = zero_if_nan(a), b = zero_if_nan(b), c = zero_if_nan(c), d = zero_if_nan(d);
            product = (Number){{INFINITY * (a * c - b * d), INFINITY * (a * d + b * c)}};
        }
    }
    return product.whole;
}

COMPLEX DIVIDE(Real a, Real b, Real c, Real d) {
    /* Smith's method: the ratio of the divisor's parts is at most 1, so nothing overflows early. */
    int is_steep = SUFFIXED(__builtin_fabs)(c) < SUFFIXED(__builtin_fabs)(d);
    Real ratio = is_steep ? c / d : d / c, scale = is_steep ? c * ratio + d : d * ratio + c;
    Number quotient = is_steep ? (Number){{(a * ratio + b) / scale, (b * ratio - a) / scale}}
                               : (Number){{(b * ratio + a) / scale, (b - a * ratio) / scale}};
    if (!isnan(quotient.parts[0]) || !isnan(quotient.parts[1]))
        return quotient.whole;
    if (c == 0 && d == 0 && !(isnan(a) && isnan(b))) {
        Real infinity = SUFFIXED(__builtin_copysign)(INFINITY, c);
        quotient = (Number){{infinity * a, infinity * b}};
    } else if (isfinite(c) && isfinite(d) && direction_of(&a, &b)) {
        quotient = (Number){{INFINITY * (a * c + b * d), INFINITY * (b * c - a * d)}};
    } else if (isfinite(a) && isfinite(b) && direction_of(&c, &d)) {
        quotient = (Number){{0 * (a * c + b * d), 0 * (b * c - a * d)}};
    }
    return quotient.whole;
}
