#include <stdio.h>
static int square(int x) { return x * x; }
int main(void) {
    int sum = 0;
    for (int i = 0; i < 100; i++) sum += square(i) % 7;
    printf("%d\n", sum);
}
