#include <stdio.h>
volatile int total;
void count(void) { for (int i = 0; i < 100000; i++) total++; }

int descend(int n) {
    if (n == 0)
        return 0;
    return 1 + descend(n - 1);
}
int main(void) {
    volatile double half = 2.5;
    volatile int marker = -77;
    puts("before");
    count();
    // The breakpoint here is for the next line.
    descend(2);
    count();
    printf("after %d\n", total);
    return 0;
}
