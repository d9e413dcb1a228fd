// A value computed before setjmp is not computed again after longjmp.
#include <setjmp.h>
#include <stdio.h>
static jmp_buf b; int pos;
__attribute__((noinline)) void step(void) { if (++pos == 5) longjmp(b, 1); }
__attribute__((noinline)) double f(int n) {
  double saved = -1;
  for (;;) {
    double now = pos;
    if (now == n) { saved = now * 7; if (setjmp(b)) return saved; }
    step();
  }
}
int main(void) { printf("%g\n", f(2)); }
