/* Double-word arithmetic: a number is the unevaluated sum of two, and so has twice the digits.

   The methods are those of Knuth (the exact sum), Dekker and Veltkamp (the exact product). They
   need products and sums to be rounded one by one, and operands well short of overflowing. */
#ifndef PAIR_H
#define PAIR_H

#include "real.h"

/* `high` is the value rounded to one word. */
typedef struct {
    Real high, low;
} Pair;

static inline Pair pair(Real x) { return (Pair){x, 0}; }

/* `factor` is a power of two or the negative of one, so nothing is lost. */
static inline Pair scaled(Pair x, Real factor) { return (Pair){x.high * factor, x.low * factor}; }

/* `small` must be no larger than `large`. */
static inline Pair normalised(Real large, Real small) {
    Real high = large + small;
    return (Pair){high, small - (high - large)};
}

static inline Pair exact_sum(Real a, Real b) {
    Real high = a + b, from_b = high - a;
    return (Pair){high, (a - (high - from_b)) + (b - from_b)};
}

/* The upper half of the digits, so that the product of two halves is exact. */
static inline Real upper_half(Real x) {
    Real spread = x * (Real)((1ULL << (DIGITS + 1) / 2) + 1);
    return spread - (spread - x);
}

static inline Pair exact_product(Real a, Real b) {
    Real a_upper = upper_half(a), a_lower = a - a_upper, b_upper = upper_half(b), b_lower = b - b_upper;
    Real high = a * b;
    return (Pair){high, a_upper * b_upper - high + a_upper * b_lower + a_lower * b_upper + a_lower * b_lower};
}

/* The relative error stays small however much cancels. */
static inline Pair add(Pair a, Pair b) {
    Pair highs = exact_sum(a.high, b.high), lows = exact_sum(a.low, b.low);
    Pair most = normalised(highs.high, highs.low + lows.high);
    return normalised(most.high, most.low + lows.low);
}

static inline Pair subtract(Pair a, Pair b) { return add(a, scaled(b, -1)); }

static inline Pair multiply(Pair a, Pair b) {
    Pair highs = exact_product(a.high, b.high);
    return normalised(highs.high, highs.low + (a.high * b.low + a.low * b.high));
}

static inline Pair divide(Pair a, Pair b) {
    Real quotient = a.high / b.high;
    Pair back = multiply(b, pair(quotient));
    return normalised(quotient, (a.high - back.high + (a.low - back.low)) / b.high);
}

/* One step of Newton's method from the root of the high word, which must be positive. */
static inline Pair square_root(Pair x) {
    Real root = F(sqrt)(x.high);
    Pair square = exact_product(root, root);
    return normalised(root, (x.high - square.high - square.low + x.low) / (2 * root));
}

/* A constant that is written as five doubles has enough digits for every type. */
#define HIGH_WORD(a, b, c) ((Real)(a) + ((Real)(b) + (Real)(c)))
#define PAIR_CONSTANT(a, b, c, d, e) \
    ((Pair){HIGH_WORD(a, b, c), (Real)(a) - HIGH_WORD(a, b, c) + (Real)(b) + (Real)(c) + ((Real)(d) + (Real)(e))})

#define PAIR_LOG_OF_2 PAIR_CONSTANT(0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56, 0x1.7b57a079a1934p-111, \
    -0x1.ace93a4ebe5d1p-165, -0x1.23a2a82ea0c24p-219)

/* The logarithm of a positive, finite number: that of a power of two, and 2 artanh((m-1)/(m+1)) for
   the rest m, which lies within a factor of the root of 2 from 1. */
static inline Pair pair_log(Pair x) {
    int exponent;
    if (F(frexp)(x.high, &exponent) < M_SQRT1_2)
        exponent--;
    Pair rest = {F(scalbn)(x.high, -exponent), F(scalbn)(x.low, -exponent)};
    Pair ratio = divide(add(rest, pair(-1)), add(rest, pair(1))), square = multiply(ratio, ratio);
    /* Each term is 5 bits smaller than the one before, so the later half needs only one word. */
    int term = 2 * DIGITS / 5;
    Real tail = 0;
    for (; term > DIGITS / 5; term--)
        tail = tail * square.high + 1 / (Real)(2 * term + 1);
    Pair series = pair(tail);
    for (; term >= 0; term--)
        series = add(multiply(series, square), divide(pair(1), pair(2 * term + 1)));
    return add(multiply(pair(exponent), PAIR_LOG_OF_2), scaled(multiply(ratio, series), 2));
}

/* Beyond this, an exponential is out of range even when multiplied by the least or greatest number. */
#define HUGE_EXPONENT (3 * LIMIT(MAX_EXP))

/* Gives r and k for which e^x is e^r * 2^k, with r less than half the logarithm of 2. */
static inline Pair reduce_exponent(Pair x, int *power_of_two) {
    if (F(fabs)(x.high) > HUGE_EXPONENT)
        x = pair(F(copysign)(HUGE_EXPONENT, x.high));
    *power_of_two = x.high / LOG_OF_2 + F(copysign)(0.5, x.high);
    return subtract(x, multiply(pair(*power_of_two), PAIR_LOG_OF_2));
}

/* e^x, less a power of two. It has a dozen bits more than one word, so an exact result is found. */
static inline Pair pair_exp(Pair x, int *power_of_two) {
    Pair rest = reduce_exponent(x, power_of_two);
    int term = DIGITS / 5 + 8;
    Real tail = 1;
    for (; term > 5; term--)
        tail = 1 + tail * rest.high / term;
    Pair series = pair(tail);
    for (; term > 0; term--)
        series = add(pair(1), divide(multiply(series, rest), pair(term)));
    return series;
}

#endif
