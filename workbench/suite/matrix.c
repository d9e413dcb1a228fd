/* Dense linear algebra: forms the normal equations of a fit, and solves them by elimination. */
#include <math.h>
#include <stdio.h>
#include "random.h"

enum { ROWS = 110, COLUMNS = 70 };

/* product = the transpose of a, times b */
static void multiply(int rows, int n, int m, double a[rows][n], double b[rows][m], double product[n][m]) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < m; j++) {
            product[i][j] = 0;
            for (int k = 0; k < rows; k++) product[i][j] += a[k][i] * b[k][j];
        }
    }
}

static void swap(double *a, double *b) {
    double held = *a;
    *a = *b, *b = held;
}

/* Leaves the solution in `x`, and returns the logarithm of the determinant's size. */
static double solve(int n, double a[n][n], double x[n][1]) {
    double logarithm = 0;
    for (int k = 0; k < n; k++) {
        int pivot = k;
        for (int i = k + 1; i < n; i++)
            if (fabs(a[i][k]) > fabs(a[pivot][k])) pivot = i;
        for (int j = k; j < n; j++) swap(&a[k][j], &a[pivot][j]);
        swap(x[k], x[pivot]);
        logarithm += log(fabs(a[k][k]));
        for (int i = k + 1; i < n; i++) {
            double factor = a[i][k] / a[k][k];
            for (int j = k; j < n; j++) a[i][j] -= factor * a[k][j];
            x[i][0] -= factor * x[k][0];
        }
    }
    for (int i = n - 1; i >= 0; i--) {
        for (int j = i + 1; j < n; j++) x[i][0] -= a[i][j] * x[j][0];
        x[i][0] /= a[i][i];
    }
    return logarithm;
}

int main(void) {
    static double samples[ROWS][COLUMNS], observed[ROWS][1], normal[COLUMNS][COLUMNS], fit[COLUMNS][1];
    for (int i = 0; i < ROWS; i++) {
        observed[i][0] = random_below(100) / 100.0;
        for (int j = 0; j < COLUMNS; j++) {
            samples[i][j] = random_below(2000) / 1000.0 - 1;
            observed[i][0] += samples[i][j] * (j + 1);
        }
    }
    multiply(ROWS, COLUMNS, COLUMNS, samples, samples, normal);
    multiply(ROWS, COLUMNS, 1, samples, observed, fit);
    printf("log determinant %.4f\n", solve(COLUMNS, normal, fit));
    printf("coefficients %.4f, %.4f, ..., %.4f\n", fit[0][0], fit[1][0], fit[COLUMNS - 1][0]);
}
