/* The Bessel functions of any whole order, and all those for `float`.

   Both kinds obey f(n + 1) = 2n / x * f(n) - f(n - 1). That is stable upwards for the second kind,
   and for the first while it oscillates. Otherwise it is stable downwards. */
#include "pair.h"

static Pair next_order(double order, double x, Pair at, Pair other) {
    return subtract(multiply(divide(pair(2 * order), pair(x)), at), other);
}

static double upwards(unsigned order, double x, double at_0, double at_1) {
    /* So far out, 2n / x is negligible and the values go round in fours. */
    if (x > 0x1p200)
        return (order & 2 ? -1 : 1) * (order & 1 ? at_1 : at_0);
    Pair previous = pair(at_0), current = pair(at_1);
    for (unsigned n = 1; n < order && isfinite(current.high); n++) {
        /* Pairs have no room for the last steps before overflow, in which nothing cancels. */
        int is_huge = fabs(current.high) > 0x1p700 || x < 0x1p-200;
        Pair next = is_huge ? pair(2.0 * n / x * current.high - previous.high) : next_order(n, x, current, previous);
        previous = current, current = next;
    }
    return order == 0 ? at_0 : current.high;
}

/* Miller's method: start from anything at a far higher order, and scale so that J0 + 2 J2 + 2 J4
   and so on come to 1. */
static double downwards(unsigned order, double x) {
    Pair above = pair(0), current = pair(1), sum = pair(0), wanted = pair(0);
    int shrinkings = 0;
    for (unsigned n = order + sqrt(160.0 * order) + 20; n > 0 && shrinkings < 8; n--) {
        if (n == order)
            wanted = current;
        if (n % 2 == 0)
            sum = add(sum, scaled(current, 2));
        Pair below = next_order(n, x, current, above);
        above = current, current = below;
        if (fabs(current.high) > 0x1p256) {
            above = scaled(above, 0x1p-256), current = scaled(current, 0x1p-256), sum = scaled(sum, 0x1p-256);
            shrinkings += n <= order;
        }
    }
    return scalbn(divide(wanted, add(sum, current)).high, -256 * shrinkings);
}

/* (x / 2)^n / n!, which is all that counts for a tiny x. */
static double first_term(unsigned order, double x) {
    int exponent;
    Pair fraction = pair(frexp(x, &exponent)), term = pair(1);
    if (order > 64)
        return 0;
    for (unsigned n = 1; n <= order; n++)
        term = divide(multiply(term, fraction), pair(2 * n));
    return scalbn(term.high, exponent * (int)order);
}

static unsigned magnitude(int order) { return order < 0 ? -(unsigned)order : (unsigned)order; }

double jn(int signed_order, double x) {
    if (isnan(x))
        return x + x;
    unsigned order = magnitude(signed_order);
    double size = fabs(x), sign = order % 2 && (signed_order < 0) != !!signbit(x) ? -1 : 1;
    if (size >= order || order == 1)
        return sign * upwards(order, size, j0(size), j1(size));
    return sign * (size < 0x1p-30 ? first_term(order, size) : downwards(order, size));
}

double yn(int order, double x) {
    double sign = order < 0 && order % 2 ? -1 : 1;
    if (!isgreater(x, 0) || isinf(x) || order == 0)
        return sign * y0(x);
    return check_overflow(sign * upwards(magnitude(order), x, y0(x), y1(x)));
}

float j0f(float x) { return narrowed(j0(x)); }
float j1f(float x) { return narrowed(j1(x)); }
float jnf(int order, float x) { return narrowed(jn(order, x)); }
float y0f(float x) { return narrowed(y0(x)); }
float y1f(float x) { return narrowed(y1(x)); }
float ynf(int order, float x) { return narrowed(yn(order, x)); }
