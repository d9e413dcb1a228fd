// A product is computed in line, unless it has lost an infinity (C17 G.5.1).
#include <complex.h>
#include <math.h>
#include <stdio.h>

volatile double parts[][4] = {
    {1, 2, 3, 4}, {INFINITY, INFINITY, 1, 0}, {INFINITY, NAN, 2, 3}, {NAN, 1, 2, 3}, {INFINITY, 0, 1, 0},
};

static void show(double part) { isnan(part) ? printf(" nan") : printf(" %g", part); }

int main(void) {
    for (int i = 0; i < 5; i++) {
        double complex z = CMPLX(parts[i][0], parts[i][1]) * CMPLX(parts[i][2], parts[i][3]);
        float complex small = CMPLXF(parts[i][0], parts[i][1]);
        small *= conjf(CMPLXF(parts[i][2], parts[i][3]));
        show(creal(z)), show(cimag(z)), show(crealf(small)), show(cimagf(small));
        puts("");
    }
}
