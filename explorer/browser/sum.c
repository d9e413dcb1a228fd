#include <stdio.h>

#define SQUARE(x) ((x) * (x))

int values[8] = {3, 1, 4, 1, 5, 9, 2, 6};

static int fib(int n) {
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

/* The sum of the squares of the odd elements. */
int sum_odd(const int *a, int count) {
    int total = 0;
    for (int i = 0; i < count; i++) {
        if (a[i] & 1)
            total += SQUARE(a[i]);
    }
    return total;
}

int main(void) {
    printf("%d %d\n", sum_odd(values, 8), fib(6));
    return 0;
}
