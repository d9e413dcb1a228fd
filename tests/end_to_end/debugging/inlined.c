#include <stdlib.h>
volatile int sink;
static int inner(int *p, int k) {
    static int seen;
    seen++;
    sink = k;
    return *p + seen;
}
static int outer(int *p, int k) { int r = inner(p, k + 1); sink = r; return r * 2; }
__attribute__((noinline)) int wrapped(int *p, int n) {
    if (n < 0) return 0;
    int a = rand();
    return outer(p, a) + a;
}
int main(int argc, char **argv) {
    return wrapped(0, argc) + 1;
}
