/* The mathematical functions, to a few digits fewer than their types have, and the classes of
   characters. accuracy/ measures the last bits. */
#include "random.h"

#include <complex.h>
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>

#define UNARY(X) \
    X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) X(exp) X(exp2) \
    X(expm1) X(log) X(log2) X(log10) X(log1p) X(logb) X(sqrt) X(cbrt) X(erf) X(erfc) X(lgamma) X(tgamma) X(ceil) \
    X(floor) X(trunc) X(round) X(rint) X(nearbyint) X(fabs) X(lround) X(llrint) X(ilogb)
#define BINARY(X) X(pow) X(atan2) X(hypot) X(fmod) X(remainder) X(fmin) X(fmax) X(fdim) X(copysign) X(nextafter) X(ldexp)
#define COMPLEX(X) X(cexp) X(clog) X(csqrt) X(csin) X(catan)

/* The sign of a NaN is not specified. */
static void show(const char *name, float narrow, double wide, long double widest) {
    if (isnan(narrow) && isnan(wide) && isnan(widest))
        printf("%s nan\n", name);
    else
        printf("%s %.3e %.11e %.*Le\n", name, narrow, wide, LDBL_DIG > 18 ? 24 : 14, widest);
}

#define SHOW_UNARY(name) show(#name, name##f(x), name(x), name##l(x));
#define SHOW_BINARY(name) show(#name, name##f(x, y), name(x, y), name##l(x, y));
#define SHOW_COMPLEX(name) printf(#name " %.9e %.9e\n", creal(name(CMPLX(x, y))), cimag(name(CMPLX(x, y))));

int main(void) {
    for (int turn = 0; turn < 12; turn++) {
        double x = ((int)below(4001) - 1500.5) / (turn % 2 ? 4096 : 128), y = turn % 3 ? below(900) / 128.0 + 0.5 : -3;
        printf("x = %g, y = %g\n", x, y);
        UNARY(SHOW_UNARY)
        BINARY(SHOW_BINARY)
        COMPLEX(SHOW_COMPLEX)
    }
    volatile double zero = 0, large = 1e22;
    errno = 0;
    printf("%d", isnan(sqrt(zero - 1)) && errno == EDOM);
    printf(" %d", log(zero) == -INFINITY && errno == ERANGE);
    printf(" %.15g %d\n", sin(large), fpclassify(1e-310 + zero) == FP_SUBNORMAL);

    for (int byte = -1; byte < 256; byte++) {
        int classes[] = {!isalpha(byte), !isspace(byte), !ispunct(byte), !isxdigit(byte), !isblank(byte), !isprint(byte), toupper(byte)};
        absorb(classes, sizeof classes);
    }
    report("ctype");
}
