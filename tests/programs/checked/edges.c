/* Each line has the last operand for which an operation is defined, and the first for which it is
   not. The argument says which line takes its wrong one; with 0, the lines are counted. */
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static int line, chosen;
static volatile int one = 1;
static volatile long double kept;

#define EDGE(type, right, wrong, expression) { volatile type x = ++line == chosen ? wrong : right; kept = expression; }

int main(int count, char **words) {
    chosen = atoi(words[1]);
    EDGE(int, INT_MAX - 1, INT_MAX, x + 1)
    EDGE(int, INT_MAX - 1, INT_MAX, one + x)
    EDGE(int, INT_MIN + 1, INT_MIN, x + -1)
    EDGE(int, INT_MIN + 1, INT_MIN, x - 1)
    EDGE(int, INT_MIN + 1, INT_MIN, x - one)
    EDGE(int, -1, 0, x - INT_MIN)
    EDGE(int, INT_MIN + 1, INT_MIN, -x)
    EDGE(int, 46340, 46341, x * x)
    EDGE(int, -715827882, -715827883, x * 3)
    EDGE(unsigned short, 46340, 46341, x * x)
    EDGE(long long, LLONG_MAX - 1, LLONG_MAX, x + one)
    EDGE(long long, LLONG_MIN + 1, LLONG_MIN, x + -one)
    EDGE(long long, LLONG_MIN + 1, LLONG_MIN, x - one)
    EDGE(long long, LLONG_MAX - 1, LLONG_MAX, x - -one)
    EDGE(long long, 3037000499, 3037000500, x * -x)
    EDGE(int, 30, 31, 1 << x)
    EDGE(int, 0, -1, x << 1)
    EDGE(long long, LLONG_MAX / 4, LLONG_MAX / 4 + 1, x << 2)
    EDGE(int, 31, 32, 1u << x)
    EDGE(int, 0, -1, -8 >> x)
    EDGE(int, 63, 64, 1ull >> x)
    EDGE(int, 1, 0, 7 / x)
    EDGE(unsigned long long, 1, 0, 7 % x)
    EDGE(int, INT_MIN + 1, INT_MIN, x / -1)
    EDGE(long long, -2, -1, LLONG_MIN % x)
    EDGE(double, 2147483647.9, 2147483648.0, (int)x)
    EDGE(double, -2147483648.9, -2147483649.0, (int)x)
    EDGE(float, -0x1p31f, -0x1.000002p31f, (int)x)
    EDGE(double, -0.9, -1.0, (unsigned)x)
    EDGE(float, 0x1.fffffep31f, 0x1p32f, (unsigned)x)
    EDGE(double, -0x1p63, 0x1p63, (long long)x)
    EDGE(long double, 0x1p64L - 0.5, 0x1p64L, (unsigned long long)x)
    EDGE(double, 0.0, NAN, (int)x)
    EDGE(double, -128.9, -129.0, (signed char)x)
    EDGE(float, 65535.5f, 65536.0f, (unsigned short)x)
#ifdef __SIZEOF_INT128__
    EDGE(int, 62, 63, ((__int128)1 << 64) * ((__int128)1 << x))
    EDGE(int, 125, 126, ((__int128)1 << 126) + ((__int128)1 << x))
    EDGE(float, 0x1.fffffep127f, INFINITY, (unsigned __int128)x)
#endif
    printf("%d\n", line);
}
