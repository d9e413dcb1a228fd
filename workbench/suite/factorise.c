/* Solves one system of linear equations twice, by Cholesky's factors and by LU, in textbook loops. */
#include <math.h>
#include <stdio.h>
#include "random.h"

enum { N = 72 };

typedef double Matrix[N][N];

static void cholesky(int n, Matrix a) {
    for (int i = 0; i < n; i++) {
        for (int j = 0; j <= i; j++) {
            for (int k = 0; k < j; k++) a[i][j] -= a[i][k] * a[j][k];
            a[i][j] = i == j ? sqrt(a[i][j]) : a[i][j] / a[j][j];
        }
    }
    for (int i = 0; i < n; i++)
        for (int j = i + 1; j < n; j++) a[i][j] = a[j][i];
}

static void lower_upper(int n, Matrix a) {
    for (int k = 0; k < n; k++) {
        for (int i = k + 1; i < n; i++) {
            a[i][k] /= a[k][k];
            for (int j = k + 1; j < n; j++) a[i][j] -= a[i][k] * a[k][j];
        }
    }
}

/* The lower factor of LU has ones on its diagonal, which are not stored. */
static void substitute(int n, Matrix factors, int has_unit_diagonal, const double *b, double *x) {
    for (int i = 0; i < n; i++) {
        x[i] = b[i];
        for (int j = 0; j < i; j++) x[i] -= factors[i][j] * x[j];
        if (!has_unit_diagonal) x[i] /= factors[i][i];
    }
    for (int i = n - 1; i >= 0; i--) {
        for (int j = i + 1; j < n; j++) x[i] -= factors[i][j] * x[j];
        x[i] /= factors[i][i];
    }
}

static Matrix seed, first, second;
static double b[N], x[N], y[N];

int main(void) {
    for (int i = 0; i < N; i++) {
        b[i] = random_below(100);
        for (int j = 0; j < N; j++) seed[i][j] = random_below(200) / 100.0 - 1;
    }
    /* A matrix times its transpose, with more on the diagonal, is positive definite. */
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) {
            first[i][j] = i == j;
            for (int k = 0; k < N; k++) first[i][j] += seed[i][k] * seed[j][k];
        }
    }
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) second[i][j] = first[i][j];
    cholesky(N, first);
    lower_upper(N, second);
    substitute(N, first, 0, b, x);
    substitute(N, second, 1, b, y);
    double length = 0;
    for (int i = 0; i < N; i++) {
        if (fabs(x[i] - y[i]) > 1e-6) return 1;
        length += x[i] * x[i];
    }
    printf("the solution has length %.3f, and starts with %.3f\n", sqrt(length), x[0]);
}
