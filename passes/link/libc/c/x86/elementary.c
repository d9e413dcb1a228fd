/* The functions for the x87's `long double` that picolibc gets wrong at an edge or by many ulps. */
#define IN_LONG_DOUBLE
#include "../math/exponential.h"

long double sinhl(long double x) { return sinh_times(x, 1); }

long double atanhl(long double x) {
    long double size = fabsl(x);
    if (!isgreater(size, EPSILON))
        return x * 1;
    if (size >= 1)
        return size == 1 ? pole_error(x) : domain_error();
    return copysignl(log1pl(divide(pair(2 * size), exact_sum(1, -size)).high) / 2, x);
}

long double hypotl(long double x, long double y) {
    if (isinf(x) || isinf(y))
        return INFINITY;
    long double larger = fmaxl(fabsl(x), fabsl(y)), smaller = fminl(fabsl(x), fabsl(y));
    if (isunordered(x, y) || smaller <= larger * EPSILON)
        return fabsl(x) + fabsl(y);
    int exponent;
    larger = frexpl(larger, &exponent), smaller = scalbnl(smaller, -exponent);
    return scalbnl(square_root(add(exact_product(larger, larger), exact_product(smaller, smaller))).high, exponent);
}

/* The special cases are those of C17 F.10.4.4. */
long double powl(long double x, long double y) {
    if (x == 1 || y == 0)
        return 1;
    if (isunordered(x, y))
        return x + y;
    long double size = fabsl(x);
    if (isinf(y))
        return size == 1 ? 1 : (size > 1) == (y > 0) ? INFINITY : 0;
    int is_integer = y == truncl(y), is_odd = is_integer && fabsl(y) > 0.5 && y / 2 != truncl(y / 2);
    long double sign = signbit(x) && is_odd ? -1 : 1;
    if (x == 0)
        return y < 0 ? pole_error(sign) : sign * 0;
    if (isinf(x))
        return sign * (y < 0 ? 0 : INFINITY);
    if (x < 0 && !is_integer)
        return domain_error();
    /* A larger exponent gives the same result, but its product might overflow. */
    long double bounded = fmaxl(fminl(y, 0x1p100L), -0x1p100L);
    int power_of_two;
    Pair rest = pair_exp(multiply(pair(bounded), pair_log(pair(size))), &power_of_two);
    return scalbnl(sign * rest.high, power_of_two);
}

/* The name by which picolibc's `exp10l` calls it. */
long double _powl(long double x, long double y) { return powl(x, y); }
