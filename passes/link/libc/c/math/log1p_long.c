/* The logarithm of 1 + x (C17 7.12.6.9): that of the rounded sum, corrected for what the sum lost. */
#define IN_LONG_DOUBLE
#include "real.h"

long double log1pl(long double x) {
    if (isnan(x) || x == INFINITY || fabsl(x) < EPSILON / 4)
        return x * 1;
    long double sum = 1 + x, logarithm = logl(sum);
    return sum <= 0 || x > 1 / EPSILON ? logarithm : logarithm + (x - (sum - 1)) / sum;
}
