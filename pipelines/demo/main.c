#include <stdio.h>

/* Defined in sum.c. The linker fills in both addresses. */
extern int additions;
int sum(const int *numbers, int count);

int main(void) {
    int primes[] = {2, 3, 5, 7, 11, 13};
    int total = sum(primes, 6);
    printf("The first six primes add up to %d, in %d additions.\n", total, additions);
    return 0;
}
