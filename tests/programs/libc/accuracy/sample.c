/* Calls each function of <math.h> and <complex.h> in each type, and writes the records for judge.c.
   The arguments are every edge case, and then as many random ones as the first argument says. */
#include "record.h"

#include "../random.h"

struct format {
    int digits, most_exponent;
    long double epsilon, least, least_normal, most;
    void (*call)(struct record *);
};

static const struct format formats[] = {
    {FLT_MANT_DIG, FLT_MAX_EXP, FLT_EPSILON, FLT_TRUE_MIN, FLT_MIN, FLT_MAX, call_float},
    {DBL_MANT_DIG, DBL_MAX_EXP, DBL_EPSILON, DBL_TRUE_MIN, DBL_MIN, DBL_MAX, call_double},
    {LDBL_MANT_DIG, LDBL_MAX_EXP, LDBL_EPSILON, LDBL_TRUE_MIN, LDBL_MIN, LDBL_MAX, call_long_double},
};

static long double times_two_to(long double x, int exponent) {
    long double factor = exponent < 0 ? 0.5 : 2;
    for (exponent = abs(exponent); exponent; exponent >>= 1, factor *= factor)
        if (exponent & 1)
            x *= factor;
    return x;
}

/* The first few are the plainest, for functions with many arguments. */
enum { FEW_EDGES = 10, EDGES = 36 };

static long double edge(const struct format *it, int index) {
    /* The exponential overflows just below this, and the hyperbolic functions just above. */
    long double overflow = it->most_exponent * 0.693147180559945309L + 0.25;
    long double all[EDGES / 2] = {
        0, INFINITY, NAN, 1, 2.5, 0.5, 2, 3, 10, 1 + it->epsilon, 1 - it->epsilon / 2, it->epsilon, 1 / it->epsilon + 1,
        it->least, it->least_normal, it->most, overflow, 1.75 * overflow,
    };
    /* The sign of a NaN would not survive the conversions. */
    return index % 2 && !isnan(all[index / 2]) ? -all[index / 2] : all[index / 2];
}

static long double random_number(const struct format *it) {
    long double x = (random_bits() + random_bits() * 0x1p-64L) * (below(2) ? 0x1p-64L : -0x1p-64L);
    switch (below(10)) {
    case 0: return x;
    case 1: return 4 * x;
    case 2: return 20 * x;
    case 3: return it->most_exponent / 5 * x;
    case 4: return (it->most_exponent + it->digits) * x;
    case 5: return times_two_to(x, (int)below(2 * it->digits + 10) - it->digits - 5);
    case 6: return times_two_to(times_two_to(x, (int)below(2 * it->most_exponent - 1) - it->most_exponent + 1), -(int)below(it->digits));
    case 7: return (below(2) ? 1 : -1) + times_two_to(x, -(int)below(it->digits));
    case 8: return (int)below(41) - 20 + times_two_to(x, -(int)below(it->digits));
    default: return ((int)below(401) - 200) / 2.0;
    }
}

static void sample(const struct format *format, int function, long double x[4]) {
    struct record it = {.function = function, .digits = format->digits};
    for (int index = 0; index < 4; index++)
        it.arguments[index] = it.digits == FLT_MANT_DIG ? (float)x[index] : it.digits == DBL_MANT_DIG ? (double)x[index] : x[index];
    it.n = isless(x[1], 1e9) && isgreater(x[1], -1e9) ? x[1] : signbit(x[1]) ? -__INT_MAX__ - 1 : __INT_MAX__;
    if (is_bessel(function))
        it.n = (int)below(17) - 8;
    format->call(&it);
    fwrite(&it, sizeof it, 1, stdout);
}

static int arity(int function) {
    const char *shape = shapes[function];
    return strstr("POWER", shape) ? 4 : strstr("TERNARY", shape) ? 3 : strstr("BINARY SCALE QUOTIENT EXTREME COMPLEX", shape) ? 2 : 1;
}

int main(int count, char **arguments) {
    int random_count = count > 1 ? atoi(arguments[1]) : 200;
    for (const struct format *format = formats; format < formats + 3; format++) {
        for (int function = 0; function < FUNCTION_COUNT; function++) {
            if (is_bessel(function) && format->digits > DBL_MANT_DIG)
                continue;
            int used = arity(function), edges = used > 3 ? FEW_EDGES - 2 : used > 2 ? FEW_EDGES : EDGES, cases = 1;
            long double x[4] = {0};
            for (int index = 0; index < used; index++)
                cases *= edges;
            for (int number = 0; number < cases; number++) {
                for (int index = 0, rest = number; index < used; index++, rest /= edges)
                    x[index] = edge(format, rest % edges);
                sample(format, function, x);
            }
            for (int number = 0; number < random_count; number++) {
                for (int index = 0; index < used; index++)
                    x[index] = random_number(format);
                if (used > 1 && below(8) == 0 && fabsl(x[0]) < 1)
                    x[1] = sqrtl(1 - x[0] * x[0]); /* where a complex logarithm cancels */
                else if (function == is_pow && below(2))
                    x[0] = fabsl(x[0]), x[1] = (x[1] - truncl(x[1])) * format->most_exponent / log2l(x[0]);
                else if (function == is_lgamma && below(4) == 0)
                    x[0] = -2.45702473822080062303945414765117954L + times_two_to(x[0] - truncl(x[0]), -(int)below(56)); /* a zero */
                else if (function == is_fma && below(2))
                    x[2] = -x[0] * x[1];
                sample(format, function, x);
            }
        }
    }
}
