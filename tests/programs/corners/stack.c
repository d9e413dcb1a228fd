// Frames that are large, over-aligned, or grow at run time, with arguments on the stack.
#include <alloca.h>
#include <assert.h>
#include <stdint.h>
#include <string.h>

__attribute__((noinline)) static long many(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) {
    return a + b + c + d + e + f + g + h + 100 * i + 1000 * j;
}

__attribute__((noinline)) static int large(int n, double x) {
    char near[3], far[70000];
    _Alignas(256) int aligned[2] = {n, n};
    if (n < 0) return -1;
    memset(far, n, sizeof far);
    memset(near, 1, sizeof near);
    char *volatile hidden = (char *)aligned;
    assert((uintptr_t)hidden % 256 == 0);
    return far[69999] + far[n] + near[n % 3] + aligned[1] + many(1, 1, 1, 1, 1, 1, 1, 1, 2, 3) + x;
}

__attribute__((noinline)) static int growing(int n) {
    char *first = alloca(n), big[5000];
    memset(first, 7, n);
    memset(big, 1, sizeof big);
    for (int round = 0; round < 100000; round++) {
        char each[n * 100];
        each[0] = many(0, 0, 0, 0, 0, 0, 0, 0, 0, round);
    }
    return first[0] + first[n - 1] + big[n];
}

int main(int argc, char **argv) {
    assert(large(5 * argc, 2) == 3226 && large(-argc, 0) == -1 && growing(33 * argc) == 15);
}
