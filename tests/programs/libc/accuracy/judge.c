/* Judges sample.c's records by glibc, which this file is built with. It prints the worst error of
   each function in units in the last place, and fails if any is over the bound or an edge is wrong.

   The true value is taken to be that of glibc's `_Float128` function. That has an error of its own,
   which a `long double` of the same width is allowed on top. Infinities, NaNs, the signs of zeros,
   `errno` and exceptions must be those of glibc's function for the same type. */
#include "record.h"

DEFINE_CALL(call_quad, _Float128, f128)

enum { BOUND = 4, BOUND_FOR_QUAD = 10 };

static int least_exponent(int digits) { return digits == FLT_MANT_DIG ? FLT_MIN_EXP : digits == DBL_MANT_DIG ? DBL_MIN_EXP : LDBL_MIN_EXP; }

static double ulps(_Float128 value, _Float128 truth, _Float128 scale, int digits) {
    int exponent = scale == 0 || ilogbf128(scale) + 1 < least_exponent(digits) ? least_exponent(digits) : ilogbf128(scale) + 1;
    return scalbnf128(fabsf128(value - truth), digits - exponent);
}

static int is_same(_Float128 a, _Float128 b) { return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b); }

static int is_complex(int function) { return function >= is_cacos && function <= is_cpow; }

/* Annex G leaves some signs open, but only where an argument is a NaN or the other part is, or is infinite. */
static int may_have_either_sign(const struct record *it) {
    _Float128 x = it->arguments[0], y = it->arguments[1];
    int is_periodic = strstr("cexp ccos csin ctan ccosh csinh ctanh", names[it->function]) != NULL;
    return is_complex(it->function) && (isnan(x) || isnan(y) || is_periodic && isinf(x) && isinf(y) || isnan(it->results[0]) || isnan(it->results[1]));
}

/* What is wrong with a record besides its rounding error, which goes to `error`. */
static const char *fault_of(const struct record *ours, const struct record *peer, const struct record *truth, double *error) {
    int function = ours->function;
    if (function == is_cpow) {
        /* C gives it no special values. Its error is measured against the larger part. */
        _Float128 size = fmaxf128(fabsf128(peer->results[0]), fabsf128(peer->results[1]));
        _Float128 _Complex *z = (void *)ours->arguments;
        _Float128 growth = cabsf128(z[1]) * cabsf128(clogf128(z[0]));
        if (!isfinite(peer->results[0]) || !isfinite(peer->results[1]) || !(growth < 256))
            return NULL;
        for (int part = 0; part < 2; part++)
            *error = fmax(*error, isfinite(ours->results[part]) ? ulps(ours->results[part], truth->results[part], size, ours->digits) : INFINITY);
        /* Only `float` is worked out with spare digits for the exponent's error. */
        *error /= ours->digits > FLT_MANT_DIG ? 1 + growth : 1;
        return NULL;
    }
    for (int part = 0; part < 2; part++) {
        _Float128 value = ours->results[part], wanted = peer->results[part];
        if (is_same(value, wanted) && (!isfinite(value) || function >= is_sqrt))
            continue;
        if (is_bessel(function) && isinf(ours->arguments[0]) && value == wanted)
            continue;
        if (may_have_either_sign(ours) && fabsf128(value) == fabsf128(wanted))
            continue;
        if (function >= is_sqrt || !isfinite(value) || !isfinite(wanted) || !signbit(value) != !signbit(wanted))
            return "value";
        _Float128 scale = fabsf128(truth->results[part]), x = fabsf128(ours->arguments[0]);
        /* Where a Bessel function oscillates, its error is measured against the amplitude. */
        if (is_bessel(function) && x > 0.5 && (x > abs(ours->n) || function != is_jn && function != is_yn))
            scale = fmaxf128(scale, sqrtf128(2 / (M_PI * x)));
        /* Next to a zero of `lgammal` on the negative axis, no wider type can make up for what cancels. */
        if (function == is_lgamma && ours->digits > DBL_MANT_DIG && ours->arguments[0] < 0)
            scale = fmaxf128(scale, scalbnf128(1, 16 - ours->digits));
        *error = fmax(*error, ulps(value, truth->results[part], scale, ours->digits));
    }
    if (ours->integer != peer->integer)
        return "integer";
    /* A complex function need not set `errno`, and may take a NaN for invalid. Nor need underflow set it,
       and glibc's `remquo` does not. */
    int has_nan = isnan(ours->arguments[0]) || isnan(ours->arguments[1]) || isnan(ours->arguments[2]);
    /* glibc's `powl` of the greatest number and 1 reports an overflow that there is not. */
    int wanted = isfinite(peer->results[0]) && function == is_pow ? peer->exceptions & ~OVERFLOWED : peer->exceptions;
    /* C leaves it open whether this is a pole. */
    if (function == is_pow && ours->arguments[0] == 0 && isinf(ours->arguments[1]))
        return NULL;
    if (ours->exceptions != wanted && !(has_nan && (is_complex(function) || function == is_fma)))
        return "exceptions";
    int is_tiny = !peer->exceptions && fabsf128(peer->results[0]) <= scalbnf128(1, least_exponent(ours->digits) - 1);
    return ours->error != peer->error && !is_complex(function) && function != is_remquo && !is_tiny ? "errno" : NULL;
}

static void show(const char *label, const _Float128 *values, int count) {
    char text[64];
    printf("%s", label);
    for (int index = 0; index < count; index++) {
        strfromf128(text, sizeof text, "%.21g", values[index]);
        printf(" %s", text);
    }
}

static void show_record(const char *why, const struct record *ours, const struct record *peer) {
    printf("WRONG %s: %s, %d bits,", why, names[ours->function], ours->digits);
    show(" of", ours->arguments, ours->function == is_cpow || ours->function == is_fma ? 4 : 2);
    for (const struct record *it = ours; it; it = it == ours ? peer : NULL) {
        show(it == ours ? " gives" : "; glibc", it->results, 2);
        printf(" (%lld, errno %d, exceptions %d)", it->integer, it->error, it->exceptions);
    }
    puts("");
}

int main(void) {
    static struct { double worst; int faults; struct record ours, truth; } all[FUNCTION_COUNT][3];
    struct record ours;
    int status = 0;
    long count = 0;
    for (; fread(&ours, sizeof ours, 1, stdin); count++) {
        struct record peer = ours, truth = ours;
        int type = (ours.digits > FLT_MANT_DIG) + (ours.digits > DBL_MANT_DIG);
        (type == 0 ? call_float : type == 1 ? call_double : ours.digits == LDBL_MANT_DIG ? call_long_double : call_quad)(&peer);
        if (ours.function < is_sqrt)
            call_quad(&truth);
        double error = 0;
        const char *fault = fault_of(&ours, &peer, &truth, &error);
        __typeof__(&all[0][0]) tally = &all[ours.function][type];
        if (fault && tally->faults++ < 3)
            show_record(fault, &ours, &peer), status = 1;
        if (error > tally->worst)
            tally->worst = error, tally->ours = ours, tally->truth = truth;
    }
    for (int function = 0; function < is_sqrt; function++) {
        __typeof__(&all[0][0]) row = all[function];
        printf("%-8s %8.3g %8.3g %8.3g\n", names[function], row[0].worst, row[1].worst, row[2].worst);
        for (int type = 0; type < 3; type++)
            if (row[type].worst > (row[type].ours.digits == FLT128_MANT_DIG ? BOUND_FOR_QUAD : BOUND))
                show_record("rounding", &row[type].ours, &row[type].truth), status = 1;
    }
    printf("%ld calls\n", count);
    return status || count == 0;
}
