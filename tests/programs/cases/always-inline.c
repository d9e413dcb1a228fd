// always_inline holds without optimisation too.
#include <stdio.h>
extern inline __attribute__((always_inline, gnu_inline)) int twice(int x) { return 2 * x; }
int main(int c, char **v) { printf("%d\n", twice(c)); }
