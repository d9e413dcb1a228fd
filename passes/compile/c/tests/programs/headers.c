// The compiler's own headers.
#include <float.h>
#include <iso646.h>
#include <limits.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tgmath.h>

#include "check.h"

static _Thread_local int own = 3;

int main(void) {
    CHECK(FLT_MAX == 3.40282347e38f and DBL_MIN == 2.2250738585072014e-308 and DBL_TRUE_MIN == 5e-324);
    CHECK(DBL_EPSILON == 0x1p-52 && LDBL_MIN_10_EXP == -4931);
#ifdef __x86_64__
    CHECK(LDBL_MANT_DIG == 64 && LDBL_DIG == 18 && DECIMAL_DIG == 21 && CHAR_MIN == -128);
#else
    CHECK(LDBL_MANT_DIG == 113 && LDBL_DIG == 33 && DECIMAL_DIG == 36 && CHAR_MIN == 0);
#endif
    CHECK(FLT_DIG == 6 && FLT_MAX_10_EXP == 38 && DBL_MIN_EXP == -1021 && DBL_DECIMAL_DIG == 17);
    CHECK(CHAR_MAX - CHAR_MIN == 255 && INT_MIN + INT_MAX == -1 && ULONG_MAX == -1ul && SIZE_MAX == (size_t)-1);
    IS(int64_t, INT64_C(1));
    IS(ptrdiff_t, &own - &own);
    CHECK(alignof(max_align_t) == 16 && offsetof(struct { char a; int b[3]; }, b[2]) == 12 && true && own++ == 3);

    IS(float, sqrt(2.0f));
    IS(double, pow(2.0f, 2));
    IS(float, fabs(1.0f * I));
    IS(double complex, exp(1.0 * I));
    CHECK(fmax(1, 2.5f) == 2.5);

    atomic_int count = 5;
    int expected = 1;
    CHECK(atomic_fetch_sub(&count, 2) == 5 && (count *= 4) == 12 && count++ == 12 && atomic_exchange(&count, 7) == 13);
    CHECK(!atomic_compare_exchange_strong(&count, &expected, 9) && expected == 7);
    CHECK(atomic_compare_exchange_strong(&count, &expected, 9) && atomic_load(&count) == 9);
    CHECK(__atomic_nand_fetch(&expected, 5, __ATOMIC_RELAXED) == ~5 && __sync_val_compare_and_swap(&expected, ~5, 0) == ~5);

    _Atomic signed char small = -1;
    _Atomic float real = 1.5f;
    _Atomic struct halves { short a, b; } both = (struct halves){ 1, 2 };
    struct halves read = both;
    CHECK((small -= 2) == -3 && (real += 1) == 2.5f && read.b == 2);

    atomic_flag flag = ATOMIC_FLAG_INIT;
    CHECK(!atomic_flag_test_and_set(&flag) && atomic_flag_test_and_set(&flag));
#ifdef __callpipe__
    // C17 7.17.7.5 counts in elements, where gcc's header counts in bytes.
    int array[3], *_Atomic cursor = array;
    atomic_fetch_add(&cursor, 2);
    CHECK(cursor == array + 2);
#endif
}
