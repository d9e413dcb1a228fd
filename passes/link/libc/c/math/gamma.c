/* The gamma function and its logarithm (C17 7.12.8).

   Stirling's series gives the logarithm for a large argument, and the recurrence
   gamma(x) = gamma(x + 1) / x reaches any other. The logarithm's absolute error becomes the
   function's relative one, and for negative arguments it has zeros, so all is done in pairs. */
#include "pair.h"

#define PAIR_HALF_LOG_OF_2_PI PAIR_CONSTANT(0x1.d67f1c864beb5p-1, -0x1.65b5a1b7ff5dfp-55, -0x1.b7f70c13dc1ccp-110, \
    0x1.3458b4ddec6a3p-164, 0x1.33daa155d2130p-220)

#ifdef IN_LONG_DOUBLE
#define LGAMMA_R lgammal_r
#else
#define LGAMMA_R lgamma_r
#endif

Real F(__positive_lgamma)(Real x, int *sign);

/* The Bernoulli numbers B2, B4 and so on, as fractions. */
static const double bernoulli[][2] = {
    {1, 6}, {-1, 30}, {1, 42}, {-1, 30}, {5, 66}, {-691, 2730}, {7, 6}, {-3617, 510}, {43867, 798},
    {-174611, 330}, {854513, 138}, {-236364091, 2730}, {8553103, 6}, {-23749461029, 870},
    {8615841276005, 14322},
};

enum { TERMS = sizeof bernoulli / sizeof *bernoulli };

/* The arguments from which that many terms fill a word with bits to spare, and fill a pair. */
enum { LARGE_FOR_WORD = DIGITS / 3, LARGE_FOR_PAIR = DIGITS == 53 ? 20 : DIGITS == 64 ? 32 : 272 };

static Pair stirling(Pair x) {
    Pair inverse = divide(pair(1), x), square = multiply(inverse, inverse), series = pair(0);
    for (int n = TERMS; n > 0; n--) {
        Pair coefficient = divide(pair(bernoulli[n - 1][0]), pair(bernoulli[n - 1][1] * 2 * n * (2 * n - 1)));
        series = add(multiply(series, square), coefficient);
    }
    Pair leading = subtract(multiply(add(x, pair(-0.5)), pair_log(x)), x);
    return add(add(leading, PAIR_HALF_LOG_OF_2_PI), multiply(series, inverse));
}

/* gamma(x) = e^logarithm / (divisor * 2^scale) */
struct gamma {
    Pair logarithm, divisor;
    int scale;
};

static struct gamma by_recurrence(Real x, int large) {
    struct gamma result = {.divisor = pair(1)};
    int steps = 0;
    for (; x + steps < large; steps++) {
        result.divisor = multiply(result.divisor, exact_sum(x, steps));
        if (F(fabs)(result.divisor.high) > 0x1p256) {
            result.divisor = scaled(result.divisor, 0x1p-256);
            result.scale += 256;
        }
    }
    result.logarithm = stirling(exact_sum(x, steps));
    return result;
}

/* For a negative x that is no integer. */
static int sign_of_gamma(Real x) { return F(fmod)(F(floor)(x), 2) == 0 ? 1 : -1; }

Real F(tgamma)(Real x) {
    /* On either side, the result is out of range from here on. */
    const Real far = LIMIT(MAX_EXP) / (DIGITS == 53 ? 5 : 9);
    if (isnan(x) || x == INFINITY)
        return x + x;
    if (x == 0)
        return pole_error(x);
    if (x < 0 && x == F(floor)(x))
        return domain_error();
    if (F(fabs)(x) < EPSILON / 8)
        return check_overflow(1 / x);
    if (F(fabs)(x) > far)
        return x > 0 ? F(scalbn)(1, HUGE_EXPONENT) : F(scalbn)(sign_of_gamma(x), -HUGE_EXPONENT);
    struct gamma parts = by_recurrence(x, LARGE_FOR_WORD);
    int power_of_two;
    Pair quotient = divide(pair_exp(parts.logarithm, &power_of_two), parts.divisor);
    return F(scalbn)(quotient.high, power_of_two - parts.scale);
}

Real LGAMMA_R(Real x, int *sign) {
    /* Below this, the terms of the reflection formula cannot cancel. */
    enum { LAST_ZERO = -DIGITS * 2 / 3 };
    *sign = x == 0 && signbit(x) ? -1 : 1;
    if (!isfinite(x))
        return x * x;
    if (x > 0)
        return F(__positive_lgamma)(x, sign);
    if (x == F(floor)(x))
        return pole_error(1);
    *sign = sign_of_gamma(x);
    if (x > -EPSILON)
        return -F(log)(-x);
    if (x < LAST_ZERO) {
        Real sine = F(sin)(PI * (x - F(round)(x)));
        return F(log)(PI / F(fabs)(x * sine)) - F(__positive_lgamma)(-x, &(int){0});
    }
    struct gamma parts = by_recurrence(x, LARGE_FOR_PAIR);
    Pair of_divisor = add(pair_log(scaled(parts.divisor, *sign)), multiply(pair(parts.scale), PAIR_LOG_OF_2));
    Real result = subtract(parts.logarithm, of_divisor).high;
#ifndef IN_LONG_DOUBLE
    /* So near a zero, more has cancelled than the second word can make up for. */
    if (fabs(result) < 0x1p-40)
        return lgammal_r(x, sign);
#endif
    return result;
}

Real F(lgamma)(Real x) { return LGAMMA_R(x, &signgam); }
Real F(gamma)(Real x) { return LGAMMA_R(x, &signgam); }

#ifndef IN_LONG_DOUBLE
float tgammaf(float x) { return narrowed(tgamma(x)); }
float lgammaf_r(float x, int *sign) { return narrowed(lgamma_r(x, sign)); }
float lgammaf(float x) { return lgammaf_r(x, &signgam); }
float gammaf(float x) { return lgammaf_r(x, &signgam); }
#endif
