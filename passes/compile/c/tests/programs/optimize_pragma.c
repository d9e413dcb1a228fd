#include "check.h"

#pragma GCC optimize ("no-strict-aliasing,-fwrapv")

#define CAUTIOUS __attribute__((noinline))

CAUTIOUS int overwrite(int *whole, float *real) {
    *whole = 1;
    *real = 0;
    return *whole;
}

CAUTIOUS long successor(int value) { return value + 1; }
CAUTIOUS int grows(int value) { return value + 1 > value; }

volatile int largest = __INT_MAX__;

int main(void) {
    int object;
    void *volatile address = &object;
    CHECK(overwrite(address, address) == 0);
    CHECK(!grows(largest) && successor(largest) < 0);
}
