// With FENV_ACCESS on, arithmetic obeys fesetround and raises flags where it is written.
#include <fenv.h>
#include <stdio.h>
#pragma STDC FENV_ACCESS ON
__attribute__((noinline)) void bounds(double a, double b, double *low, double *high) {
    fesetround(FE_DOWNWARD);
    *low = a / b;
    fesetround(FE_UPWARD);
    *high = a / b;
    fesetround(FE_TONEAREST);
}
int main(void) {
    volatile double one = 1, three = 3;
    double low, high;
    bounds(one, three, &low, &high);
    printf("%a\n%a\n", low, high);
    return 0;
}
