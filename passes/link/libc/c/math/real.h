/* The type that a file of this folder works in: `double`, or `long double` if another file has
   defined IN_LONG_DOUBLE and included it. The functions for `float` round those for `double`. */
#ifndef REAL_H
#define REAL_H

#define _GNU_SOURCE
#include <errno.h>
#include <float.h>
#include <math.h>

/* F gives a function or a constant of <math.h> its suffix, and LIMIT a limit of <float.h> its prefix. */
#ifdef IN_LONG_DOUBLE
#define Real long double
#define F(name) name##l
#define LIMIT(name) LDBL_##name
#else
#define Real double
#define F(name) name
#define LIMIT(name) DBL_##name
#endif

#define DIGITS LIMIT(MANT_DIG)
#define EPSILON LIMIT(EPSILON)

#define PI ((Real)3.14159265358979323846264338327950288L)
#define LOG_OF_2 ((Real)0.693147180559945309417232121458176568L)

/* Each of these sets `errno` and raises the exception, as C17 7.12.1 asks. */
static inline Real domain_error(void) {
    volatile Real zero = 0;
    errno = EDOM;
    return zero / zero;
}

static inline Real pole_error(Real sign) {
    volatile Real zero = 0;
    errno = ERANGE;
    return F(copysign)(1, sign) / zero;
}

/* Notes an infinity that has come of finite arguments. */
static inline Real check_overflow(Real result) {
    if (isinf(result))
        errno = ERANGE;
    return result;
}

/* Rounds to `float`, and notes a result that is out of its range. */
static inline float narrowed(double wide) {
    float narrow = wide;
    if (isfinite(wide) && wide != 0 && (isinf(narrow) || narrow == 0))
        errno = ERANGE;
    return narrow;
}

#endif
