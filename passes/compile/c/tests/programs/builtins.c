// Built-in functions, at compile time and at run time.
#include "check.h"

#define AT_RUN_TIME(x) ((volatile __typeof__(x)){ x })
#define BOTH(function, x, expected) CHECK(function(x) == (expected) && function(AT_RUN_TIME(x)) == (expected))

struct pair { char a; double b; };

static double gather(int count, ...) {
    __builtin_va_list list, again;
    __builtin_va_start(list, count);
    __builtin_va_copy(again, list);
    double total = __builtin_va_arg(list, struct pair).b;
    total += __builtin_va_arg(list, long long);
    total += __builtin_va_arg(again, struct pair).a;
    __builtin_va_end(list);
    return total;
}

int main(void) {
    BOTH(__builtin_clz, 1u, 31);
    BOTH(__builtin_ctzll, 1ull << 40, 40);
    BOTH(__builtin_popcount, -1, 32);
    BOTH(__builtin_parityll, 7ll, 1);
    BOTH(__builtin_ffs, 0, 0);
    BOTH(__builtin_ffs, 8, 4);
    BOTH(__builtin_clrsb, -2, 30);
    BOTH(__builtin_bswap16, 0x1280, 0x8012);
    BOTH(__builtin_bswap64, 0xffull, 0xffull << 56);
    BOTH(__builtin_isinf_sign, -__builtin_inf(), -1);
    BOTH(__builtin_isnormal, 1e-310, 0);
    BOTH(__builtin_isfinite, __builtin_nanf(""), 0);
    BOTH(!__builtin_signbit, -0.0L, 0);
    CHECK(__builtin_fpclassify(0, 1, 2, 3, 4, AT_RUN_TIME(1e-310)) == 3 && !__builtin_islessgreater(__builtin_nan(""), 1.0));

    int i;
    unsigned u;
    signed char c;
    long long l;
    CHECK(__builtin_add_overflow(0x7fffffff, 1, &i) && !__builtin_add_overflow(0x7fffffff, 1, &u) && u == 0x80000000);
    CHECK(__builtin_sub_overflow(1u, 2u, &u) && !__builtin_sub_overflow(1u, 2u, &c) && c == -1);
    CHECK(__builtin_mul_overflow(16, 8, &c) && c == -128 && !__builtin_mul_overflow(-16, 8u, &c));
    CHECK(!__builtin_mul_overflow(-1, 1ull << 63, &l) && __builtin_mul_overflow(-1, l, &l) && __builtin_umul_overflow(-1, -1, &u));
#ifdef __SIZEOF_INT128__
    __int128 wide, half = AT_RUN_TIME(1) * ((__int128)1 << 64);
    unsigned __int128 natural;
    CHECK(!__builtin_mul_overflow(-half, 1ull << 63, &wide) && wide < 0 && __builtin_mul_overflow(wide, -1, &wide));
    CHECK(!__builtin_mul_overflow(wide, -1, &natural) && natural >> 127 && __builtin_mul_overflow(half, half, &natural) && !natural);
    CHECK(__builtin_mul_overflow(4, -16, &natural) && natural == -64 && !__builtin_mul_overflow(0, -half, &u) && !u);
#endif

    CHECK(gather(2, (struct pair){ 1, 2.5 }, 4ll) == 7.5);
    CHECK(__builtin_constant_p(1 + 2) && !__builtin_constant_p(AT_RUN_TIME(1)) && __builtin_expect(c, 0) == -128);
    int copy;
    __asm__("" : [out] "=r"(copy) : "0"(41));
    CHECK(copy == 41);
}
