/* One call of a mathematical function, as sample.c writes it and judge.c reads it. */
#define _GNU_SOURCE
#define __STDC_WANT_IEC_60559_TYPES_EXT__
#include <complex.h>
#include <errno.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each function with its shape, which is one of the macros below. */
#define FUNCTIONS(X, ...) \
    X(acos, UNARY, __VA_ARGS__) X(asin, UNARY, __VA_ARGS__) X(atan, UNARY, __VA_ARGS__) X(atan2, BINARY, __VA_ARGS__) \
    X(cos, UNARY, __VA_ARGS__) X(sin, UNARY, __VA_ARGS__) X(tan, UNARY, __VA_ARGS__) X(sincos, PAIR, __VA_ARGS__) \
    X(acosh, UNARY, __VA_ARGS__) X(asinh, UNARY, __VA_ARGS__) X(atanh, UNARY, __VA_ARGS__) \
    X(cosh, UNARY, __VA_ARGS__) X(sinh, UNARY, __VA_ARGS__) X(tanh, UNARY, __VA_ARGS__) \
    X(exp, UNARY, __VA_ARGS__) X(exp2, UNARY, __VA_ARGS__) X(exp10, UNARY, __VA_ARGS__) X(expm1, UNARY, __VA_ARGS__) \
    X(log, UNARY, __VA_ARGS__) X(log2, UNARY, __VA_ARGS__) X(log10, UNARY, __VA_ARGS__) X(log1p, UNARY, __VA_ARGS__) \
    X(cbrt, UNARY, __VA_ARGS__) X(hypot, BINARY, __VA_ARGS__) X(pow, BINARY, __VA_ARGS__) \
    X(erf, UNARY, __VA_ARGS__) X(erfc, UNARY, __VA_ARGS__) X(lgamma, SIGNED, __VA_ARGS__) X(tgamma, UNARY, __VA_ARGS__) \
    X(j0, UNARY, __VA_ARGS__) X(j1, UNARY, __VA_ARGS__) X(jn, ORDER, __VA_ARGS__) \
    X(y0, UNARY, __VA_ARGS__) X(y1, UNARY, __VA_ARGS__) X(yn, ORDER, __VA_ARGS__) \
    X(cacos, COMPLEX, __VA_ARGS__) X(casin, COMPLEX, __VA_ARGS__) X(catan, COMPLEX, __VA_ARGS__) \
    X(ccos, COMPLEX, __VA_ARGS__) X(csin, COMPLEX, __VA_ARGS__) X(ctan, COMPLEX, __VA_ARGS__) \
    X(cacosh, COMPLEX, __VA_ARGS__) X(casinh, COMPLEX, __VA_ARGS__) X(catanh, COMPLEX, __VA_ARGS__) \
    X(ccosh, COMPLEX, __VA_ARGS__) X(csinh, COMPLEX, __VA_ARGS__) X(ctanh, COMPLEX, __VA_ARGS__) \
    X(cexp, COMPLEX, __VA_ARGS__) X(clog, COMPLEX, __VA_ARGS__) X(clog10, COMPLEX, __VA_ARGS__) \
    X(csqrt, COMPLEX, __VA_ARGS__) X(cabs, COMPLEX, __VA_ARGS__) X(carg, COMPLEX, __VA_ARGS__) \
    X(cpow, POWER, __VA_ARGS__) EXACT_FUNCTIONS(X, __VA_ARGS__)

/* Those for which only one result is right. `sqrt` must stay the first. */
#define EXACT_FUNCTIONS(X, ...) \
    X(sqrt, UNARY, __VA_ARGS__) X(fabs, UNARY, __VA_ARGS__) X(logb, UNARY, __VA_ARGS__) X(ilogb, INTEGER, __VA_ARGS__) \
    X(ceil, UNARY, __VA_ARGS__) X(floor, UNARY, __VA_ARGS__) X(trunc, UNARY, __VA_ARGS__) X(round, UNARY, __VA_ARGS__) \
    X(rint, UNARY, __VA_ARGS__) X(nearbyint, UNARY, __VA_ARGS__) X(lrint, ROUNDING, __VA_ARGS__) \
    X(llrint, ROUNDING, __VA_ARGS__) X(lround, ROUNDING, __VA_ARGS__) X(llround, ROUNDING, __VA_ARGS__) \
    X(frexp, SPLIT, __VA_ARGS__) X(modf, PARTS, __VA_ARGS__) X(ldexp, SCALE, __VA_ARGS__) X(scalbn, SCALE, __VA_ARGS__) \
    X(scalbln, SCALE, __VA_ARGS__) X(fmod, BINARY, __VA_ARGS__) X(remainder, BINARY, __VA_ARGS__) \
    X(remquo, QUOTIENT, __VA_ARGS__) X(copysign, BINARY, __VA_ARGS__) X(nextafter, BINARY, __VA_ARGS__) \
    X(nexttoward, BINARY, __VA_ARGS__) X(fdim, BINARY, __VA_ARGS__) X(fmax, EXTREME, __VA_ARGS__) X(fmin, EXTREME, __VA_ARGS__) X(fma, TERNARY, __VA_ARGS__) \
    X(conj, COMPLEX, __VA_ARGS__) X(cproj, COMPLEX, __VA_ARGS__) X(creal, COMPLEX, __VA_ARGS__) X(cimag, COMPLEX, __VA_ARGS__)

/* Each shape calls `f` with the arguments `a` to `d` and `n`, and sets `r`, `s` and `integer`. */
#define UNARY(f) r = f(a)
#define BINARY(f) r = f(a, b)
#define TERNARY(f) r = f(a, b, c)
#define ORDER(f) r = f(n, a)
#define PAIR(f) f(a, &r, &s)
#define SIGNED(f) r = f(a), integer = isfinite(r) ? signgam : 0
#define INTEGER(f) integer = isfinite(a) && a != 0 ? f(a) : f(a) == (a == 0 ? FP_ILOGB0 : a != a ? FP_ILOGBNAN : __INT_MAX__)
#define ROUNDING(f) integer = isless(a, 1e9) && isgreater(a, -1e9) || __SIZEOF_LONG__ == 8 && isless(a, 9e18) && isgreater(a, -9e18) ? f(a) : 0
#define SPLIT(f) r = f(a, &whole), integer = isfinite(a) ? whole : 0
#define PARTS(f) r = f(a, &s)
#define SCALE(f) r = f(a, n)
#define QUOTIENT(f) r = f(a, b, &whole), integer = r == r ? whole % 8 : 0
#define EXTREME(f) r = f(a, b) + 0 /* either zero will do */
#define COMPLEX(f) z = f(__builtin_complex(a, b)), r = __real__ z, s = __imag__ z
#define POWER(f) z = f(__builtin_complex(a, b), __builtin_complex(c, d)), r = __real__ z, s = __imag__ z

#define ENUMERATE(name, ...) is_##name,
enum { FUNCTIONS(ENUMERATE) FUNCTION_COUNT };

#define NAME(name, ...) #name,
#define SHAPE(name, shape, ...) #shape,
static const char *const names[] = {FUNCTIONS(NAME)}, *const shapes[] = {FUNCTIONS(SHAPE)};

static int is_bessel(int function) { return function >= is_j0 && function <= is_yn; }

/* The functions that one side lacks. They are never called. */
#ifdef __GLIBC__
#define nexttowardf128 nextafterf128
#else
#define j0l j0
#define j1l j1
#define jnl jn
#define y0l y0
#define y1l y1
#define ynl yn
#endif

enum { INVALID = 1, POLE = 2, OVERFLOWED = 4 };

struct record {
    _Float128 arguments[4], results[2];
    long long integer;
    /* The type is given by the bits of its significand. */
    int function, digits, n, error, exceptions;
};

#define CASE(name, shape, suffix) case is_##name: shape(name##suffix); break;

/* Defines a function that makes a record's call in one type, and fills in what came of it. */
#define DEFINE_CALL(call, Type, suffix) \
    static void call(struct record *it) { \
        Type a = it->arguments[0], b = it->arguments[1], c = it->arguments[2], d = it->arguments[3], r = 0, s = 0; \
        Type _Complex z; \
        int n = it->n, whole; \
        long long integer = 0; \
        feclearexcept(FE_ALL_EXCEPT); \
        errno = 0; \
        switch (it->function) { FUNCTIONS(CASE, suffix) } \
        it->error = errno; \
        it->exceptions = !!fetestexcept(FE_INVALID) * INVALID | !!fetestexcept(FE_DIVBYZERO) * POLE \
                       | !!fetestexcept(FE_OVERFLOW) * OVERFLOWED; \
        it->results[0] = r, it->results[1] = s, it->integer = integer; \
    }

DEFINE_CALL(call_float, float, f)
DEFINE_CALL(call_double, double, )
DEFINE_CALL(call_long_double, long double, l)
