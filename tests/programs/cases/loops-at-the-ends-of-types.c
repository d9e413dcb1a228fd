// An unrolled loop stops short of its bound, where computing that limit may wrap.
#include <limits.h>
#include <stdio.h>

#define LOOP(name, type, test, step)                                           \
    __attribute__((noinline)) static unsigned name(type i, type n) {           \
        unsigned hash = 1;                                                     \
        do hash = hash * 33 + i; while (step, test);                           \
        return hash;                                                           \
    }

LOOP(up, int, i < n, i++)
LOOP(down, int, i >= n, i -= 3)
LOOP(up_unsigned, unsigned, i <= n, i += 2)
LOOP(down_unsigned, unsigned, i > n, i--)
LOOP(round_the_end, unsigned, i != n, i++)

int main(void) {
    for (int k = 1; k < 14; k++) {
        unsigned hash = up(INT_MIN, INT_MIN + k) + up(INT_MAX - k, INT_MAX) + up(5, INT_MIN + k);
        hash = hash * 7 + down(INT_MAX, INT_MAX - k) + down(INT_MIN + 3 + k, INT_MIN + 3);
        hash = hash * 7 + up_unsigned(0, k) + up_unsigned(UINT_MAX - 2 - k, UINT_MAX - 2);
        hash = hash * 7 + down_unsigned(k, 0) + down_unsigned(UINT_MAX, UINT_MAX - k);
        hash = hash * 7 + round_the_end(-k, 0) + round_the_end(-9, k) + round_the_end(INT_MAX - 7, INT_MIN + k);
        printf("%x\n", hash);
    }
}
