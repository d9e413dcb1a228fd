// A recursive function that calls setjmp keeps one frame for each level, so longjmp finds that level's own parameters.
#include <setjmp.h>
#include <stdio.h>
static jmp_buf levels[8];
int descend(int depth, double weight) {
    if (setjmp(levels[depth])) return (int)weight;
    if (depth == 5) longjmp(levels[2], 1);
    return 1 + descend(depth + 1, weight * 10);
}
int main(void) { printf("%d\n", descend(0, 1)); return 0; }
