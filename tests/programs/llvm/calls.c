// Every way of passing a value. It is compiled twice, once with CALLEE, by different compilers.
#include <stdarg.h>
#include <stdio.h>

typedef struct { char tag; float value; } Mixed;
typedef struct { float value; int count; } Counted;
typedef struct { float x, y, z; } Floats;
typedef struct { double x, y; } Doubles;
typedef struct { char bytes[3]; } Small;
typedef struct { long first, second; } Pair;
typedef struct { long words[5]; } Large;
typedef struct { long double value; } Long;
typedef int Vector __attribute__((vector_size(16)));

#ifdef CALLEE
#define BODY(...) { __VA_ARGS__; }
#else
#define BODY(...) ;
#endif

Mixed mixed(Mixed a, Counted b) BODY(a.tag += b.count < 0; a.value += b.value; return a)
Counted counted(Counted a) BODY(a.count = -a.count; return a)
Floats floats(Floats a, Doubles b) BODY(a.z += b.y; return a)
Small small(Small a, signed char b, unsigned short c, _Bool d) BODY(a.bytes[2] += b + (c >> 15) + d; return a)
Pair crowded(long a, long b, long c, long d, long e, Pair f, long g, Pair h, unsigned i)
    BODY(return (Pair){a + b + c + d + e + f.second + g, h.first + h.second + i})
Large large(Large a) BODY(a.words[4] += a.words[0]; return a)
Long extended(Long a, _Complex long double b) BODY(a.value += __imag__ b; return a)
_Complex long double turned(_Complex long double a) BODY(return ~a)
Vector vector(Vector a, int b) BODY(return a * b)
__int128 wide(int a, __int128 b) BODY(return b * a)
signed char narrow(unsigned a) BODY(return a >> 24)
double variadic(int rounds, ...) BODY(
    va_list list, copy;
    va_start(list, rounds);
    va_copy(copy, list);
    double sum = va_arg(copy, int);
    while (rounds--) {
        sum = 2 * sum + va_arg(list, int);
        sum += va_arg(list, Mixed).value;
        sum += va_arg(list, long double);
        sum += va_arg(list, Doubles).y;
        sum += va_arg(list, Large).words[4];
        sum += va_arg(list, Pair).second;
        sum += va_arg(list, double);
    }
    va_end(copy);
    va_end(list);
    return sum)

#ifndef CALLEE
int main(void) {
    Mixed m = mixed((Mixed){7, 1.5}, counted((Counted){2.25, 9}));
    Floats f = floats((Floats){1, 2, 3}, (Doubles){4, 5});
    Small s = small((Small){{1, 2, 50}}, -3, 40000, 1);
    Pair p = crowded(1, 2, 3, 4, 5, (Pair){6, 7}, 8, (Pair){9, 10}, 4000000000u);
    Large l = {{1, 2, 3, 4, 5}}, k = large(l);
    Doubles d = {0.5, 0.25};
    printf("%d %g, %g %g, %d, %ld %ld, %ld %ld\n", m.tag, m.value, f.y, f.z, s.bytes[2], p.first, p.second, l.words[4], k.words[4]);
    printf("%Lg %d %ld %d\n", extended((Long){8}, turned(1 + 2.5iL)).value, vector((Vector){1, 2, 3, 4}, 3)[3],
           (long)(wide(-5, (__int128)3 << 70) >> 64), narrow(0xfe000000));
    printf("%.2f\n", variadic(4, 1, m, 2.0L, d, l, p, 1.0, 2, m, 3.0L, d, k, p, 2.0, 3, m, 4.0L, d, l, p, 3.0, 4, m, 5.0L, d, k, p, 4.0));
}
#endif
