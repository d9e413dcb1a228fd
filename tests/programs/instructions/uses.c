// A use for each instruction of many.toml, and places where one would be wrong.
#include <stdio.h>

#define KEPT __attribute__((noinline))
typedef unsigned long word;

KEPT word sh4add(word a, word b) { return (a << 4) + b; }
KEPT int andn2(int a, int b) { return a & ~b; }
KEPT word addsub(word a, word b, word c) { return a + b - c; }
KEPT word madd(word a, word b, word c) { return a * b + c; }
KEPT unsigned maddw(unsigned a, unsigned b, unsigned c) { return a * b + c; }
KEPT unsigned xor3(unsigned a, unsigned b, unsigned c) { return a ^ b ^ c; }
KEPT int least(int a, int b) { return a < b ? a : b; }
KEPT int mix(unsigned a, unsigned b, unsigned c) { return (a * b ^ c) + a; }
KEPT unsigned rotiw(unsigned a) { return a << 7 | a >> 25; }
KEPT word mask_at(word a) { return a >> 8 & 0x155; }
KEPT int lwx(int *p, long i) { return p[i]; }
KEPT int lbux(unsigned char *p, long i) { return p[i]; }
KEPT int lhx(short *p, long i) { return p[i]; }
KEPT long lpx(char *p, long i) { return *(long *)(p + i); }
KEPT unsigned addm(unsigned *p, unsigned a) { return *p + a; }
KEPT unsigned lw_inc(unsigned *p) { return p[-3] + 1; }
KEPT void swx(int *p, long i, int a) { p[i] = a; }
KEPT void sbx(signed char *p, long i, int a) { p[i] = a; }
KEPT void sw_inc(unsigned *p, unsigned a) { p[-2] = a + 1; }

KEPT unsigned stored_between(unsigned *p, unsigned *q, unsigned a) {
    unsigned old = *p;
    *q = 5;
    return old + a;
}

KEPT word assigned_between(word a, word b) {
    word shifted = a << 4;
    a = b * 3;
    return shifted + a;
}

KEPT void toggle(int *p, long i, int a) { p[i] ^= a; }
KEPT int signed_byte(signed char *p, long i) { return p[i]; }

// More values than registers, in a frame whose slots an offset cannot reach.
#define EACH(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9)
#define LOAD(n) word a##n = p[n], b##n = p[n + 10], c##n = p[n + 20], d##n = p[n + 30], e##n = p[n + 40];
#define STEP(n) a##n = b##n * c##n + d##n; b##n = c##n ^ d##n ^ e##n; c##n = a##n + e##n - b##n; \
    d##n = e##n * a##n + c##n; e##n = d##n ^ a##n ^ b##n;
#define SUM(n) sum = sum * 31 + a##n + 3 * b##n + 5 * c##n + 7 * d##n + 9 * e##n;
struct big { word w[600]; };
KEPT word ends(struct big big, ...) { return big.w[0] + big.w[599]; }
#define TEN(x) x, x, x, x, x, x, x, x, x, x
#define HUNDRED(x) TEN(TEN(x))
KEPT word crowded(word *p, int laps) {
    static struct big big;
    word sum = ends(big, HUNDRED(1), HUNDRED(2), HUNDRED(3), HUNDRED(4), HUNDRED(5), HUNDRED(6));
    EACH(LOAD)
    while (laps--) { EACH(STEP) }
    EACH(SUM)
    return sum;
}

union { word words[50]; int ints[50]; short shorts[50]; } memory;

int main(void) {
    word a = 1, b = -3, c = 0x7fffffff, sum = 0;
    unsigned *middle = (unsigned *)memory.ints + 20;
#define ADD(value) sum = sum * 1000003 + (value)
    for (int lap = 0; lap < 300; lap++) {
        long i = lap % 31 - 15;
        a = a * 0x9e3779b1 + 7, b ^= a >> 5, c += b;
        memory.words[lap % 50] = a;
        ADD(sh4add(a, b)), ADD(andn2(a, b)), ADD(addsub(a, b, c)), ADD(madd(a, b, c));
        ADD(maddw(a, b, c)), ADD(xor3(a, b, c)), ADD(least(a, b)), ADD(mix(a, b, c));
        ADD(rotiw(a)), ADD(mask_at(b)), ADD(lwx(memory.ints + 20, i)), ADD(lhx(memory.shorts + 20, i));
        ADD(lbux((unsigned char *)middle, i)), ADD(lpx((char *)(memory.words + 20), i * sizeof(long)));
        ADD(addm(middle + i, a)), ADD(lw_inc(middle + i)), ADD(signed_byte((signed char *)middle, i));
        swx(memory.ints + 20, i, b), sbx((signed char *)middle, i, c), sw_inc(middle + i, a);
        toggle(memory.ints + 20, i, a);
        ADD(stored_between(middle, middle, a)), ADD(assigned_between(a, b)), ADD(crowded(memory.words, 3));
    }
    printf("%lx\n", sum);
}
