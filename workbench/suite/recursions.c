/* The classic recursions: on numbers, by backtracking, and between two functions. */
#include <stdio.h>
#include "random.h"

static unsigned gcd(unsigned a, unsigned b) { return b == 0 ? a : gcd(b, a % b); }

static int ackermann(int m, int n) {
    if (m == 0) return n + 1;
    return ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1));
}

static int partitions(int sum, int largest) {
    if (sum == 0) return 1;
    if (sum < 0 || largest == 0) return 0;
    return partitions(sum - largest, largest) + partitions(sum, largest - 1);
}

static uint32_t moves;

static void hanoi(int discs, int from, int to, int spare) {
    if (discs == 0) return;
    hanoi(discs - 1, from, spare, to);
    moves = mix(moves, 3 * from + to);
    hanoi(discs - 1, spare, to, from);
}

static int queens(unsigned all, unsigned columns, unsigned left, unsigned right) {
    if (columns == all) return 1;
    int count = 0;
    for (unsigned open = all & ~(columns | left | right); open; open &= open - 1) {
        unsigned bit = open & -open;
        count += queens(all, columns | bit, (left | bit) << 1, (right | bit) >> 1);
    }
    return count;
}

/* The steps that Collatz's sequence takes to reach 1. */
int from_odd(uint32_t n, int steps);

int from_even(uint32_t n, int steps) {
    return n / 2 % 2 ? from_odd(n / 2, steps + 1) : from_even(n / 2, steps + 1);
}

int from_odd(uint32_t n, int steps) { return n == 1 ? steps : from_even(3 * n + 1, steps + 1); }

int main(void) {
    int coprime = 0, longest = 0;
    for (int i = 0; i < 4000; i++) {
        unsigned a = random_word(), b = random_word();
        coprime += gcd(a, b) == 1;
    }
    for (uint32_t n = 1; n < 3000; n += 2) {
        int steps = from_odd(n, 0);
        if (steps > longest) longest = steps;
    }
    hanoi(15, 0, 2, 1);
    printf("%d coprime, %d steps, moves %08x\n", coprime, longest, (unsigned)moves);
    printf("%d, %d partitions, %d boards\n", ackermann(3, 5), partitions(30, 30), queens(511, 0, 0, 0));
}
