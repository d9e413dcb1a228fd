/* Each function is the target of one planted fault. */
#include <stdio.h>

int primes[] = {2, 3, 5, 7, 11, 13};

int difference(int a, int b) { return a - b; }

int count_below(const int *values, int count, int limit) {
    int found = 0;
    for (int i = 0; i < count; i++)
        found += values[i] < limit;
    return found;
}

void set_pair(int *pair, int first) {
    pair[0] = first;
    pair[1] = first * 3;
}

const char *parity(int number) {
    if (number & 1)
        return "odd";
    puts("halving");
    return "even";
}

unsigned hash(const char *text) {
    unsigned sum = 5381;
    while (*text)
        sum = sum * 33 + *text++;
    return sum;
}

int first_byte(const signed char *bytes) { return bytes[0]; }

unsigned triangle(unsigned n) {
    unsigned sum = 0;
    for (unsigned i = 0; i < n; i++)
        sum += i;
    return sum;
}

int add_tax(int price) { return price + 17; }

int larger(int a, int b) {
    if (a > b)
        return printf("first\n"), a;
    return b;
}

long ratio(long a, long b) { return a / b; }

int third(const int *values) { return values[2]; }

int remainder_of(int a, int b) { return a % b; }

int main(void) {
    int values[] = {-4, 9, -1, 3}, pair[2];
    signed char bytes[] = {-100};
    set_pair(pair, 5);
    printf("%d %d %d\n", difference(50, 8), count_below(values, 4, 2), pair[0] + pair[1]);
    printf("%s %u %d\n", parity(7), hash("the quick brown fox"), first_byte(bytes));
    printf("%u %d %d\n", triangle(10), add_tax(100), larger(3, 8));
    printf("%ld %d %d\n", ratio(1000, 7), third(primes), remainder_of(47, 10));
    return 0;
}
