/* Type-generic mathematics (C17 7.25). */

#ifndef _CALLPIPE_TGMATH_H
#define _CALLPIPE_TGMATH_H

#include <complex.h>
#include <math.h>

/* A zero of the type that an argument asks for. An integer counts as a double. */
#define __tg_zero(x) __builtin_choose_expr(__builtin_classify_type(x) == 1, 0.0, (__typeof__(x))0)
#define __tg_zero2(x, y) (__tg_zero(x) + __tg_zero(y))

#define __tg_real(zero, name) _Generic(zero, float: name##f, long double: name##l, default: name)
#define __tg_either(zero, name, cname) \
    _Generic(zero, float: name##f, long double: name##l, default: name, \
             float _Complex: cname##f, long double _Complex: cname##l, double _Complex: cname)

#undef acos
#define acos(x) __tg_either(__tg_zero(x), acos, cacos)(x)
#undef asin
#define asin(x) __tg_either(__tg_zero(x), asin, casin)(x)
#undef atan
#define atan(x) __tg_either(__tg_zero(x), atan, catan)(x)
#undef acosh
#define acosh(x) __tg_either(__tg_zero(x), acosh, cacosh)(x)
#undef asinh
#define asinh(x) __tg_either(__tg_zero(x), asinh, casinh)(x)
#undef atanh
#define atanh(x) __tg_either(__tg_zero(x), atanh, catanh)(x)
#undef cos
#define cos(x) __tg_either(__tg_zero(x), cos, ccos)(x)
#undef sin
#define sin(x) __tg_either(__tg_zero(x), sin, csin)(x)
#undef tan
#define tan(x) __tg_either(__tg_zero(x), tan, ctan)(x)
#undef cosh
#define cosh(x) __tg_either(__tg_zero(x), cosh, ccosh)(x)
#undef sinh
#define sinh(x) __tg_either(__tg_zero(x), sinh, csinh)(x)
#undef tanh
#define tanh(x) __tg_either(__tg_zero(x), tanh, ctanh)(x)
#undef exp
#define exp(x) __tg_either(__tg_zero(x), exp, cexp)(x)
#undef log
#define log(x) __tg_either(__tg_zero(x), log, clog)(x)
#undef sqrt
#define sqrt(x) __tg_either(__tg_zero(x), sqrt, csqrt)(x)
#undef fabs
#define fabs(x) __tg_either(__tg_zero(x), fabs, cabs)(x)
#undef pow
#define pow(x, y) __tg_either(__tg_zero2(x, y), pow, cpow)(x, y)

#undef carg
#define carg(x) __tg_real(__real__ __tg_zero(x), carg)(x)
#undef cimag
#define cimag(x) __tg_real(__real__ __tg_zero(x), cimag)(x)
#undef conj
#define conj(x) __tg_real(__real__ __tg_zero(x), conj)(x)
#undef cproj
#define cproj(x) __tg_real(__real__ __tg_zero(x), cproj)(x)
#undef creal
#define creal(x) __tg_real(__real__ __tg_zero(x), creal)(x)

#undef cbrt
#define cbrt(x) __tg_real(__tg_zero(x), cbrt)(x)
#undef ceil
#define ceil(x) __tg_real(__tg_zero(x), ceil)(x)
#undef erf
#define erf(x) __tg_real(__tg_zero(x), erf)(x)
#undef erfc
#define erfc(x) __tg_real(__tg_zero(x), erfc)(x)
#undef exp2
#define exp2(x) __tg_real(__tg_zero(x), exp2)(x)
#undef expm1
#define expm1(x) __tg_real(__tg_zero(x), expm1)(x)
#undef floor
#define floor(x) __tg_real(__tg_zero(x), floor)(x)
#undef ilogb
#define ilogb(x) __tg_real(__tg_zero(x), ilogb)(x)
#undef lgamma
#define lgamma(x) __tg_real(__tg_zero(x), lgamma)(x)
#undef llrint
#define llrint(x) __tg_real(__tg_zero(x), llrint)(x)
#undef llround
#define llround(x) __tg_real(__tg_zero(x), llround)(x)
#undef log10
#define log10(x) __tg_real(__tg_zero(x), log10)(x)
#undef log1p
#define log1p(x) __tg_real(__tg_zero(x), log1p)(x)
#undef log2
#define log2(x) __tg_real(__tg_zero(x), log2)(x)
#undef logb
#define logb(x) __tg_real(__tg_zero(x), logb)(x)
#undef lrint
#define lrint(x) __tg_real(__tg_zero(x), lrint)(x)
#undef lround
#define lround(x) __tg_real(__tg_zero(x), lround)(x)
#undef nearbyint
#define nearbyint(x) __tg_real(__tg_zero(x), nearbyint)(x)
#undef rint
#define rint(x) __tg_real(__tg_zero(x), rint)(x)
#undef round
#define round(x) __tg_real(__tg_zero(x), round)(x)
#undef tgamma
#define tgamma(x) __tg_real(__tg_zero(x), tgamma)(x)
#undef trunc
#define trunc(x) __tg_real(__tg_zero(x), trunc)(x)
#undef frexp
#define frexp(x, y) __tg_real(__tg_zero(x), frexp)(x, y)
#undef ldexp
#define ldexp(x, y) __tg_real(__tg_zero(x), ldexp)(x, y)
#undef nexttoward
#define nexttoward(x, y) __tg_real(__tg_zero(x), nexttoward)(x, y)
#undef scalbn
#define scalbn(x, y) __tg_real(__tg_zero(x), scalbn)(x, y)
#undef scalbln
#define scalbln(x, y) __tg_real(__tg_zero(x), scalbln)(x, y)
#undef atan2
#define atan2(x, y) __tg_real(__tg_zero2(x, y), atan2)(x, y)
#undef copysign
#define copysign(x, y) __tg_real(__tg_zero2(x, y), copysign)(x, y)
#undef fdim
#define fdim(x, y) __tg_real(__tg_zero2(x, y), fdim)(x, y)
#undef fmax
#define fmax(x, y) __tg_real(__tg_zero2(x, y), fmax)(x, y)
#undef fmin
#define fmin(x, y) __tg_real(__tg_zero2(x, y), fmin)(x, y)
#undef fmod
#define fmod(x, y) __tg_real(__tg_zero2(x, y), fmod)(x, y)
#undef hypot
#define hypot(x, y) __tg_real(__tg_zero2(x, y), hypot)(x, y)
#undef nextafter
#define nextafter(x, y) __tg_real(__tg_zero2(x, y), nextafter)(x, y)
#undef remainder
#define remainder(x, y) __tg_real(__tg_zero2(x, y), remainder)(x, y)
#undef remquo
#define remquo(x, y, z) __tg_real(__tg_zero2(x, y), remquo)(x, y, z)
#undef fma
#define fma(x, y, z) __tg_real(__tg_zero2(x, y) + __tg_zero(z), fma)(x, y, z)

#endif
