// A counter that starts at 0 does not stay there, so its masks must stay too.
#include <assert.h>

__attribute__((noinline)) static int low_bits(int count) {
    int sum = 0, i = 0;
    do sum += i & 3; while (++i < count);
    return sum;
}

int main(void) {
    assert(low_bits(8) == 12);
}
