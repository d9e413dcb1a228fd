// Calls that only look like tail calls keep their meaning.
#include <assert.h>

static int calls;
static unsigned fib(unsigned n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
static unsigned mixed(unsigned n) { return n == 0 ? 1 : n % 3 == 0 ? mixed(n - 1) : n % 2 ? 3 * mixed(n - 1) : mixed(n - 1) + 7; }
static unsigned squared(unsigned n) { if (n == 0) return 2; unsigned r = squared(n - 1); return r * r; }
static int swapped(int a, int b, int n) { return n ? swapped(b, a, n - 1) : a - b; }
static int ignored(int n) { if (n) ignored(n - 1); return n; }
static int linked(int *outer, int n) { int own = n; return n ? linked(&own, n - 1) : *outer; }
static void counted(int n) { if (n) { calls++; counted(n - 1); } }

int main(int argc, char **argv) {
    assert(fib(10 * argc) == 55 && mixed(7 * argc) == 153 && squared(3 * argc) == 256);
    assert(swapped(1, 5, 3 * argc) == 4 && ignored(4 * argc) == 4 && linked(0, 3 * argc) == 1);
    counted(9 * argc);
    assert(calls == 9);
}
