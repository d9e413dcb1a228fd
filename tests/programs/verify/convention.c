/* Arguments and results of every class, through the calls that the interpreter makes by the
   target's convention: those of variadic functions, and of the library. */
#include <complex.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct mixed { double x; long n; };
struct floats { float a, b, c; };
struct boxed { long double x; };
struct large { long words[5]; };

static struct large gather(struct large first, long double scale, ...) {
    va_list list;
    va_start(list, scale);
    /* Enough rounds to use up the registers of both classes. */
    for (int round = 0; round < 4; round++) {
        struct mixed mixed = va_arg(list, struct mixed);
        struct floats floats = va_arg(list, struct floats);
        first.words[round] += (mixed.x + floats.c) * scale + mixed.n + va_arg(list, int);
    }
    first.words[4] += va_arg(list, struct boxed).x;
    va_end(list);
    return first;
}

static struct boxed box(int count, ...) { return (struct boxed){count / 4.0L}; }
static struct mixed mix(int count, ...) { return (struct mixed){count / 2.0, -count}; }
static long double complex turn(long double x, ...) { return x + 2 * x * I; }

int main(void) {
    struct mixed m = mix(3);
    struct floats f = {1, 2, 3.5f};
    struct large sums = {{1, 2, 3, 4, 5}};
    sums = gather(sums, 2.0L, m, f, 10, m, f, 20, m, f, 30, m, f, 40, box(28));
    long double complex z = turn(strtold("1.5", 0));
    z *= z;
    printf("%ld %ld %ld %Lg %Lg\n", sums.words[0], sums.words[3], sums.words[4], __real__ z, __imag__ z);
    return !(sums.words[0] == 18 && sums.words[3] == 51 && sums.words[4] == 12 && __imag__ z == 9);
}
