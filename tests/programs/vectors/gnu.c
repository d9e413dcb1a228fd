/* Compares each operation on GNU vectors of N lanes with the same on each lane by itself. */

#include <stdio.h>
#include <string.h>

static unsigned long long state = 1;
static int failures;

static long long next(void) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return state >> 62 ? (long long)(state ^ state << 29 ^ state >> 31) : (int)(state >> 40 & 3) - 1;
}

static void expect(int holds, const char *function, const char *what) {
    if (!holds) failures++, printf("%s: %s\n", function, what);
}

#define VECTOR(T, count) __typeof__(T __attribute__((vector_size((count) * sizeof(T)))))
#define EACH for (int i = 0; i < N; i++)
#define SAME(vector, lane) { \
    __auto_type r = (vector); \
    __typeof__(r[0] + 0) volatile wanted; \
    for (int i = 0; i < sizeof r / sizeof r[0]; i++) \
        wanted = (__typeof__(r[0]))(lane), expect(r[i] == wanted, __func__, #vector); \
}
#define BINARY(op) SAME(a op b, x[i] op y[i])
#define WRAPPING(op) SAME((U)a op (U)b, (unsigned long long)x[i] op y[i])
#define COMPARE(op) SAME(a op b, -(x[i] op y[i]))
#define CONVERT(T) SAME(__builtin_convertvector(a, VECTOR(T, N)), x[i])
#define LOAD memcpy(&a, x, sizeof a), memcpy(&b, y, sizeof b)

#define ANY(T, Index) \
    COMPARE(==) COMPARE(!=) COMPARE(<) COMPARE(<=) COMPARE(>) COMPARE(>=) \
    SAME(__builtin_shufflevector(a, b, N, N - 1), i ? x[N - 1] : y[0]) \
    SAME(__builtin_shufflevector(a, (VECTOR(T, 2)){7, 9}, N + 1, 0, 0, N), i % 3 ? x[0] : i ? 7 : 9) \
    VECTOR(Index, N) mask; \
    EACH mask[i] = next(); \
    SAME(__builtin_shuffle(a, b, mask), (mask[i] & N ? y : x)[mask[i] & N - 1]) \
    SAME(__builtin_shuffle(a, (VECTOR(Index, N)){N - 1}), x[i ? 0 : N - 1]) \
    V c = a; \
    c[N / 2] = y[0]; \
    SAME(c, i == N / 2 ? y[0] : x[i]) \
    SAME((V){c[N - 1]}, i ? 0 : N <= 2 ? y[0] : x[N - 1]) \
    SAME((VECTOR(unsigned char, sizeof a))a, ((unsigned char *)x)[i]) \
    volatile V kept = a; \
    SAME(next() & 0 ? b : kept, x[i]) \
    struct __attribute__((packed)) { char before; V v; } packed = {1, b}; \
    SAME(packed.v, y[i])

#define INTEGERS(name, T, Unsigned) static void name(void) { \
    typedef VECTOR(T, N) V; \
    typedef VECTOR(Unsigned, N) U; \
    T x[N], y[N]; \
    V a, b; \
    EACH x[i] = next(), y[i] = next(); \
    LOAD; \
    ANY(T, Unsigned) \
    WRAPPING(+) WRAPPING(-) WRAPPING(*) BINARY(&) BINARY(|) BINARY(^) \
    SAME(~a, ~x[i]) SAME(-(U)a, -(unsigned long long)x[i]) SAME(a >> 3, x[i] >> 3) \
    CONVERT(signed char) CONVERT(unsigned short) CONVERT(int) CONVERT(long long) \
    CONVERT(float) CONVERT(double) \
    EACH y[i] = (next() & 8 * sizeof(T) - 2) + 1; \
    LOAD; \
    BINARY(/) BINARY(%) BINARY(>>) SAME((U)a << (U)b, (unsigned long long)x[i] << y[i]) \
    SAME(a >> y[0], x[i] >> y[0]) SAME(100 - b, 100 - y[i]) \
    SAME(b++, y[i]) SAME(b *= 2, (y[i] + 1) * 2) \
}

#define FLOATS(name, T, Index) static void name(void) { \
    typedef VECTOR(T, N) V; \
    T x[N], y[N]; \
    V a, b; \
    EACH x[i] = next() % 400 / 4.0, y[i] = next() % 8 + 0.5; \
    LOAD; \
    ANY(T, Index) \
    BINARY(+) BINARY(-) BINARY(*) BINARY(/) SAME(-a, -x[i]) SAME(2 * a, 2 * x[i]) \
    SAME(a * b - a, x[i] * y[i] - x[i]) SAME(1 - a * b, 1 - x[i] * y[i]) \
    CONVERT(signed char) CONVERT(int) CONVERT(long long) CONVERT(float) CONVERT(double) \
    EACH x[i] = x[i] < 0 ? -x[i] : x[i]; \
    LOAD; \
    CONVERT(unsigned short) CONVERT(unsigned) CONVERT(unsigned long long) \
}

INTEGERS(s8, signed char, unsigned char)
INTEGERS(u8, unsigned char, unsigned char)
INTEGERS(s16, short, unsigned short)
INTEGERS(s32, int, unsigned)
INTEGERS(u32, unsigned, unsigned)
INTEGERS(s64, long long, unsigned long long)
FLOATS(f32, float, int)
FLOATS(f64, double, long long)

typedef VECTOR(short, 8) Shorts;
typedef VECTOR(short, 4) Half;
typedef struct { Shorts first, second; } Pair;

static Pair swapped(Pair pair) { return (Pair){pair.second, pair.first}; }

/* Parts of one object that are read in other ways than they were written. */
static void overlaps(void) {
    short n = next() & 63;
    union { Shorts whole; Half halves[2]; long long words[2]; signed char bytes[16]; } u;
    u.halves[0] = (Half){n, 1, 2, 3}, u.halves[1] = -u.halves[0];
    u.bytes[3] = -1;
    SAME(u.whole, i == 1 ? -255 : (i % 4 ? i % 4 : n) * (i < 4 ? 1 : -1))
    SAME((Half)u.words[1], i ? -i : -n)
    expect((long long)u.halves[1] == u.words[1] && u.bytes[3] == -1, __func__, "words");
    Pair pair = swapped(swapped(swapped((Pair){u.whole, {n}})));
    SAME(pair.first, i ? 0 : n)
    SAME(__builtin_shuffle(pair.first, pair.first + 1, (Shorts){8, 0, 9, 1, 16, 24, -1, 7}),
         i == 0 || i == 5 ? n + 1 : i == 1 || i == 4 ? n : i == 2 || i == 6)
}

int main(void) {
    for (int round = 0; round < 4; round++) s8(), u8(), s16(), s32(), u32(), s64(), f32(), f64();
    overlaps();
    return failures != 0;
}
