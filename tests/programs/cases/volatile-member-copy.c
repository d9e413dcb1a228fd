// A struct with a volatile member that is assigned as a whole keeps the new value after longjmp.
#include <setjmp.h>
#include <stdio.h>
static jmp_buf env;
struct state { volatile int step; volatile int code; };
__attribute__((noinline)) void fail(void) { longjmp(env, 1); }
__attribute__((noinline)) void show(struct state s) { printf("%d %d\n", s.step, s.code); }
int main(void) {
    struct state now = {0, 0}, copy;
    if (setjmp(env) == 0) { now = (struct state){1, 7}; fail(); }
    copy = now;
    show(copy);
    return 0;
}
