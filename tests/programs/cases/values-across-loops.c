// More values than registers, used by turns in nested loops, and loads that neighbours share.
#include <stdio.h>

#define EACH(f, x) f(x##0) f(x##1) f(x##2) f(x##3) f(x##4) f(x##5) f(x##6) f(x##7) f(x##8) f(x##9) \
    f(x##10) f(x##11) f(x##12) f(x##13) f(x##14) f(x##15)
#define DECLARE(x) unsigned x = seed++;
#define MIX(x) sum = sum * 5 + x; x ^= sum >> 7;
#define READ(x) sum = (sum ^ x) * 3;

volatile unsigned seed = 11;

__attribute__((noinline)) unsigned twice(unsigned x) { return 2 * x + seed; }

__attribute__((noinline)) unsigned turns(int n) {
    unsigned sum = 0;
    EACH(DECLARE, a) EACH(DECLARE, b) EACH(DECLARE, c)
    for (int round = 0; round < n; round++) {
        for (int i = 0; i < n; i++) { EACH(MIX, a) if (sum % 7 == 0) goto second; }
        for (int i = 0; i < n; i++) { EACH(READ, c) sum = twice(sum); }
    second:
        for (int i = 0; i < round; i++) { EACH(MIX, b) if (sum % 61 == 0) goto done; }
    }
done:
    EACH(READ, a) EACH(READ, b) EACH(READ, c)
    return sum;
}

__attribute__((noinline)) void smooth(unsigned char *to, const unsigned char *from, int n) {
    for (int i = 1; i < n - 1; i++) to[i] = from[i - 1] + from[i] * 3 + from[i + 1];
}

__attribute__((noinline)) void recur(short *a, int n) {
    for (short i = 2; i < n; i++) a[i] = a[i - 1] * 77 + a[i - 2];
}

int main(void) {
    for (int n = 0; n < 20; n += 3) printf("%x\n", turns(n));
    unsigned char bytes[11] = {200, 100, 50, 25, 12, 6, 3, 1, 9, 8, 7};
    short shorts[11] = {3, 500};
    smooth(bytes, bytes, 11);
    recur(shorts, 11);
    for (int i = 0; i < 11; i++) printf("%d %d\n", bytes[i], shorts[i]);
}
