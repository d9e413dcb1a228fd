/* The functions of <complex.h> that round (C17 7.3), with the special values of Annex G.

   Each part of a result is accurate on its own, however small beside the other. So the textbook
   formulas are rearranged until nothing cancels, or are worked in pairs where something must. */
#include "exponential.h"

#include <complex.h>

#define Complex Real _Complex
#define MAKE(x, y) __builtin_complex((Real)(x), (Real)(y))

static Complex times_i(Complex z) { return MAKE(-__imag__ z, __real__ z); }
static Complex over_i(Complex z) { return MAKE(__imag__ z, -__real__ z); }

/* A NaN, which is an invalid operation if `angle` is infinite. */
static Real no_direction(Real angle) { return angle - angle; }

Complex F(cexp)(Complex z) {
    Real x = __real__ z, y = __imag__ z;
    if (y == 0)
        return MAKE(F(exp)(x), y);
    if (!isfinite(y) && x == -INFINITY)
        return MAKE(0, F(copysign)(0, y));
    if (!isfinite(y))
        return MAKE(x == INFINITY ? x : no_direction(y), no_direction(y));
    return MAKE(exp_times(x, F(cos)(y), 0), exp_times(x, F(sin)(y), 0));
}

Complex F(ccosh)(Complex z) {
    Real x = __real__ z, y = __imag__ z;
    if (y == 0)
        return MAKE(cosh_times(x, 1), F(copysign)(0, x) * y);
    if (!isfinite(y))
        return MAKE(isinf(x) ? INFINITY : no_direction(y), x == 0 ? x : no_direction(y));
    return MAKE(cosh_times(x, F(cos)(y)), sinh_times(x, F(sin)(y)));
}

Complex F(csinh)(Complex z) {
    Real x = __real__ z, y = __imag__ z;
    if (y == 0)
        return MAKE(sinh_times(x, 1), y);
    if (!isfinite(y))
        return MAKE(x == 0 || isinf(x) ? x : no_direction(y), no_direction(y));
    return MAKE(sinh_times(x, F(cos)(y)), cosh_times(x, F(sin)(y)));
}

/* With g = e^2x - 1, this is (g (g + 2) + 4i (g + 1) sin y cos y) / (g^2 + 4 (g + 1) cos^2 y). */
Complex F(ctanh)(Complex z) {
    Real x = __real__ z, y = __imag__ z, size = F(fabs)(x);
    if (y == 0)
        return MAKE(F(tanh)(x), y);
    if (!isfinite(y) && isinf(x))
        return MAKE(F(copysign)(1, x), F(copysign)(0, y));
    if (!isfinite(y) || isnan(x))
        return MAKE(x == 0 ? x : x + no_direction(y), x + no_direction(y));
    Real sine = F(sin)(y), cosine = F(cos)(y);
    if (size > ONE_SIDED)
        return MAKE(F(copysign)(1, x), exp_times(-2 * F(fmin)(size, HUGE_EXPONENT), sine * cosine, 2));
    Real g = F(expm1)(2 * size);
    Pair weight = multiply(exact_sum(g, 1), pair(4 * cosine));
    Pair divisor = add(exact_product(g, g), multiply(weight, pair(cosine)));
    return MAKE(F(copysign)(g * divide(exact_sum(g, 2), divisor).high, x), sine * divide(weight, divisor).high);
}

Complex F(ccos)(Complex z) { return F(ccosh)(times_i(z)); }
Complex F(csin)(Complex z) { return over_i(F(csinh)(times_i(z))); }
Complex F(ctan)(Complex z) { return over_i(F(ctanh)(times_i(z))); }

/* x^2 + y^2 - 1, for sizes whose squares are in range. */
static Real norm_minus_one(Real x, Real y) {
    Real larger = F(fmax)(x, y), smaller = F(fmin)(x, y);
    return add(add(exact_product(larger, larger), pair(-1)), exact_product(smaller, smaller)).high;
}

/* The power of two, an even one, that brings two sizes to where their modulus is a normal number. */
static int scale_for(Real x, Real y) {
    Real larger = F(fmax)(x, y);
    return larger > LIMIT(MAX) / 4 ? -2 : larger < 4 * LIMIT(MIN) ? 2 * DIGITS : 0;
}

/* Multiplies by a power of two, and leaves `errno` alone if a negligible part underflows. */
static Real times_two_to(Real x, int exponent) { return exponent ? x * F(scalbn)(1, exponent) : x; }

static Real log_of_modulus(Real x, Real y) {
    x = F(fabs)(x), y = F(fabs)(y);
    if (!isfinite(x) || !isfinite(y))
        return F(hypot)(x, y);
    if (F(fmax)(x, y) >= 0.5 && F(fmax)(x, y) < 2)
        return F(log1p)(norm_minus_one(x, y)) / 2;
    int scale = scale_for(x, y);
    return F(log)(F(hypot)(times_two_to(x, scale), times_two_to(y, scale))) - scale * LOG_OF_2;
}

Complex F(clog)(Complex z) { return MAKE(log_of_modulus(__real__ z, __imag__ z), F(atan2)(__imag__ z, __real__ z)); }

static Real to_base_ten(Real logarithm) {
    const Pair factor = PAIR_CONSTANT(0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57, 0x1.ee191f71a3012p-112,
        0x1.7268808e8fcb5p-167, 0x1.3de3a94f1d509p-223);
    return isfinite(logarithm) && logarithm != 0 ? F(copysign)(multiply(pair(logarithm), factor).high, logarithm) : logarithm;
}

Complex F(clog10)(Complex z) {
    Complex natural = F(clog)(z);
    return MAKE(to_base_ten(__real__ natural), to_base_ten(__imag__ natural));
}

/* As in glibc, the error grows with the size of the product. */
Complex F(cpow)(Complex base, Complex exponent) { return F(cexp)(exponent * F(clog)(base)); }

Complex F(csqrt)(Complex z) {
    Real x = __real__ z, y = __imag__ z;
    if (isinf(y))
        return MAKE(INFINITY, y);
    if (x == 0 && y == 0)
        return MAKE(0, y);
    int scale = isfinite(x) && isfinite(y) ? scale_for(F(fabs)(x), F(fabs)(y)) : 0;
    Real size = times_two_to(F(fabs)(x), scale);
    Real larger = times_two_to(F(sqrt)((size + F(hypot)(size, times_two_to(y, scale))) / 2), -scale / 2);
    Real smaller = F(fabs)(y) / (2 * larger);
    return signbit(x) ? MAKE(smaller, F(copysign)(larger, y)) : MAKE(larger, F(copysign)(smaller, y));
}

/* The distance of (d, y) from the origin, less d. `square` is that of y. */
static Pair excess(Pair d, Pair square) {
    Pair distance = square_root(add(multiply(d, d), square));
    return d.high > 0 ? divide(square, add(distance, d)) : subtract(distance, d);
}

/* For x and y that are not negative, arcsin(x + iy) is atan2(x, adjacent) + i imaginary. */
struct arcsine {
    Real adjacent, imaginary;
};

/* With a the mean distance from 1 and -1, these are the root of a^2 - x^2, and arcosh a. */
static struct arcsine arcsine(Real x, Real y) {
    if (isunordered(x, y))
        return (struct arcsine){x == 0 ? 1 : x + y, isinf(x) || isinf(y) ? INFINITY : x + y};
    if (x > 1 / EPSILON || y > 1 / EPSILON)
        return (struct arcsine){y, log_of_modulus(x, y) + LOG_OF_2};
    if (y < EPSILON * EPSILON) {
        /* Only the first order in y counts, and its square might underflow. */
        if (x == 1)
            return (struct arcsine){F(sqrt)(y), F(sqrt)(y)};
        Real root = square_root(scaled(multiply(exact_sum(1, x), exact_sum(1, -x)), x < 1 ? 1 : -1)).high;
        return x < 1 ? (struct arcsine){root, y / root} : (struct arcsine){y * divide(pair(x), pair(root)).high, F(acosh)(x)};
    }
    Pair square = exact_product(y, y), from_left = excess(exact_sum(x, 1), square);
    Pair above_one = scaled(add(from_left, excess(exact_sum(1, -x), square)), 0.5);
    Pair above_x = scaled(add(from_left, excess(exact_sum(x, -1), square)), 0.5);
    Pair growth = add(above_one, square_root(multiply(above_one, add(above_one, pair(2)))));
    return (struct arcsine){square_root(multiply(above_x, add(above_x, pair(2 * x)))).high, F(log1p)(growth.high)};
}

Complex F(casin)(Complex z) {
    struct arcsine parts = arcsine(F(fabs)(__real__ z), F(fabs)(__imag__ z));
    return MAKE(F(atan2)(__real__ z, parts.adjacent), F(copysign)(parts.imaginary, __imag__ z));
}

Complex F(cacos)(Complex z) {
    struct arcsine parts = arcsine(F(fabs)(__real__ z), F(fabs)(__imag__ z));
    return MAKE(F(atan2)(parts.adjacent, __real__ z), -F(copysign)(parts.imaginary, __imag__ z));
}

Complex F(casinh)(Complex z) { return over_i(F(casin)(times_i(z))); }

Complex F(cacosh)(Complex z) {
    Complex angle = F(cacos)(z);
    return MAKE(F(fabs)(__imag__ angle), F(copysign)(__real__ angle, __imag__ z));
}

/* For x and y that are not negative, this is
   log(1 + 4x / ((1 - x)^2 + y^2)) / 4 + i atan2(2y, 1 - x^2 - y^2) / 2. */
static Complex artanh(Real x, Real y) {
    if (isinf(x) || isinf(y))
        return MAKE(0, isnan(y) ? y : PI / 2);
    if (isunordered(x, y))
        return MAKE(x == 0 ? x : x + y, x + y);
    if (x > 1 / EPSILON || y > 1 / EPSILON) {
        /* The real part is that of 1 / z. */
        int from_x, larger = F(ilogb)(F(fmax)(x, y));
        Real fraction = F(frexp)(x, &from_x), across = times_two_to(x, -larger), up = times_two_to(y, -larger);
        Pair norm = add(exact_product(across, across), exact_product(up, up));
        return MAKE(F(scalbn)(divide(pair(fraction), norm).high, from_x - 2 * larger), PI / 2);
    }
    Real imaginary = F(atan2)(2 * y, 0 - norm_minus_one(x, y)) / 2;
    if (x == 1 && y < EPSILON)
        return MAKE((LOG_OF_2 - F(log)(y)) / 2, imaginary);
    Pair to_one = exact_sum(1, -x), norm = add(multiply(to_one, to_one), exact_product(y, y));
    if (x < EPSILON * EPSILON)
        return MAKE(x / norm.high, imaginary);
    return MAKE(F(log1p)(divide(pair(4 * x), norm).high) / 4, imaginary);
}

Complex F(catanh)(Complex z) {
    Complex first_quadrant = artanh(F(fabs)(__real__ z), F(fabs)(__imag__ z));
    return MAKE(F(copysign)(__real__ first_quadrant, __real__ z), F(copysign)(__imag__ first_quadrant, __imag__ z));
}

Complex F(catan)(Complex z) { return over_i(F(catanh)(times_i(z))); }

#ifndef IN_LONG_DOUBLE
#define IN_FLOAT(name) \
    float _Complex name##f(float _Complex z) { return name(z); }

IN_FLOAT(cexp) IN_FLOAT(clog) IN_FLOAT(clog10) IN_FLOAT(csqrt)
IN_FLOAT(ccos) IN_FLOAT(csin) IN_FLOAT(ctan) IN_FLOAT(ccosh) IN_FLOAT(csinh) IN_FLOAT(ctanh)
IN_FLOAT(cacos) IN_FLOAT(casin) IN_FLOAT(catan) IN_FLOAT(cacosh) IN_FLOAT(casinh) IN_FLOAT(catanh)

float _Complex cpowf(float _Complex base, float _Complex exponent) { return cpow(base, exponent); }
#endif
