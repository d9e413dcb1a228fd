/* Exponential and hyperbolic functions times a finite factor. The product is found even where the
   function alone would overflow or underflow. */
#ifndef EXPONENTIAL_H
#define EXPONENTIAL_H

#include "pair.h"

/* Beyond this, e^-x is lost beside e^x. */
#define ONE_SIDED (DIGITS * (Real)0.35 + 1)

/* e^x * factor * 2^shift */
static inline Real exp_times(Real x, Real factor, int shift) {
    if (!isfinite(x))
        return F(exp)(x) * factor;
    if (F(fabs)(x) < LIMIT(MAX_EXP) / 2 && shift == 0)
        return F(exp)(x) * factor;
    int from_x, from_factor;
    Real rest = pair_exp(pair(x), &from_x).high * F(frexp)(factor, &from_factor);
    return F(scalbn)(rest, from_x + from_factor + shift);
}

/* With g = e^x - 1, sinh x is g (g + 2) / 2 (g + 1), in which nothing cancels. */
static inline Real sinh_times(Real x, Real factor) {
    Real size = F(fabs)(x), sign = F(copysign)(1, x);
    if (isless(size, EPSILON))
        return x * factor;
    if (!isless(size, ONE_SIDED))
        return exp_times(size, sign * factor, -1);
    Real g = F(expm1)(size);
    return multiply(pair(g), divide(exact_sum(g, 2), exact_sum(g, 1))).high / 2 * (sign * factor);
}

static inline Real cosh_times(Real x, Real factor) {
    Real size = F(fabs)(x);
    if (!isless(size, ONE_SIDED))
        return exp_times(size, factor, -1);
    Pair growth = exact_sum(F(expm1)(size), 1);
    return add(growth, divide(pair(1), growth)).high / 2 * factor;
}

#endif
