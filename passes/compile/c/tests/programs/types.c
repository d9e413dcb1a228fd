// Bit-fields, packing, enums, conversions and complex numbers.
#include "check.h"

struct fields { signed small : 3; unsigned whole : 32; unsigned long long wide : 40; _Bool flag : 1; };
struct __attribute__((packed)) packed { char first : 5; long long across : 62; short array[2]; struct { int a; double b; } inner; };
enum unsigned_kind { ONE = 1 };
enum signed_kind { MINUS = -1 };
enum __attribute__((packed)) small_kind { SMALL = 200 };
enum wide_kind { WIDE = 1ll << 40 };
typedef int __attribute__((aligned(1))) unaligned_int;
typedef unsigned __attribute__((mode(HI))) half;
typedef union { int *i; long *l; } __attribute__((transparent_union)) either;

static int is_null(either pointer) { return !pointer.i; }
static double _Complex square(double _Complex z) { return z * z; }
static const float _Complex folded = (1 + 2.0i) * (3 - 1.0i);

struct triple { short a, b, c; };
static struct triple shared;
static int spoil(void) { return shared.a = 9; }
static int first(struct triple t, int ignored) { return t.a; }

int main(void) {
    volatile struct triple device = { 1, 2, 3 }, mirror;
    mirror = device;
    CHECK(mirror.c == 3);
#ifdef __callpipe__
    // An assignment's value is fixed at once (C17 6.5.16p3); gcc reads the object again later.
    CHECK(first(shared = mirror, spoil()) == 1);
#endif

    struct fields f = { 3, 1, 0xffffffffff };
    CHECK(++f.small == -4 && (f.small = 13) == -3 && f.small-- == -3 && (f.flag = 4) == 1);
    CHECK(f.whole - 2 > 0 && f.wide + 1 == 0 && f.wide++ == 0xffffffffff && f.wide == 0);

    volatile struct packed p[2] = { [1] = { 9, -2, { 3, 4 }, { 5, 6.5 } } };
    int one = 1;
    p[one].across *= 1ll << 59;
    p[one].array[one] += 1;
    CHECK(sizeof p == 58 && p[1].first == 9 && p[1].across == -(1ll << 60) && p[1].array[1] == 5 && p[1].inner.b == 6.5);

    IS(unsigned, (enum unsigned_kind)0);
    IS(int, (enum signed_kind)0);
    IS(int, ONE);
    IS(unsigned short, (half)0);
    IS(unsigned, 0x80000000);
    IS(const void *, one ? (const int *)0 : (void *)&one);
    IS(int *, one ? &one : (void *)0);
    CHECK(sizeof(enum small_kind) == 1 && sizeof WIDE == 8 && _Alignof(unaligned_int) == 1 && is_null((long *)0));

    volatile double large = 3e9, negative = -1.9;
    signed char c = 127;
    _Bool b = 0.5;
    CHECK((unsigned)large == 3000000000u && (signed char)negative == -1 && (c += 1) == -128 && b && --b == 0 && --b == 1);
    CHECK((unsigned short)c == 65408 && (unsigned long long)c == -128ull && 'ab' == 0x6162 && '\377' == (char)255);

    double _Complex z = square(1 + 2.0i);
    CHECK(z == -3 + 4.0i && ~z == -3 - 4.0i && z / (1 + 2.0i) == 1 + 2.0i && folded == 5 + 5.0i);
    __imag__ z *= 2;
    CHECK(z++ == -3 + 8.0i && (int)z == -2 && !!z && (3 + 4i) * (1 - 2i) == 11 - 2i);
}
