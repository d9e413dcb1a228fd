/* `rand` and `random` give the numbers that glibc's give, so that a program prints the same with
   either library. Each is the sum of the numbers 3 and 31 places before it, without its low bit. */
#include "../threads/lock.h"

#include <stdint.h>
#include <stdlib.h>

enum { LONG_LAG = 31, SHORT_LAG = 3 };

static uint32_t history[LONG_LAG];
static int oldest = -1;
STATIC_LOCK(lock)

static uint32_t step(void) {
    int recent = oldest >= SHORT_LAG ? oldest - SHORT_LAG : oldest + LONG_LAG - SHORT_LAG;
    uint32_t sum = history[oldest] += history[recent];
    oldest = oldest + 1 == LONG_LAG ? 0 : oldest + 1;
    return sum;
}

static void seed_with(unsigned seed) {
    HOLD(lock);
    /* The start comes from Park and Miller's generator, x * 16807 mod 2^31 - 1. */
    int64_t value = seed ? (int32_t)seed : 1;
    for (int index = 0; index < LONG_LAG; index++) {
        history[index] = value;
        value = value * 16807 % INT32_MAX;
        value += value < 0 ? INT32_MAX : 0;
    }
    oldest = SHORT_LAG;
    for (int count = 0; count < 10 * LONG_LAG; count++)
        step();
}

static int next(void) {
    HOLD(lock);
    if (oldest < 0)
        seed_with(1);
    return step() >> 1;
}

void srand(unsigned seed) { seed_with(seed); }
void srandom(unsigned seed) { seed_with(seed); }
int rand(void) { return next(); }
long random(void) { return next(); }

/* Three steps of the C standard's example generator give 11, 10 and 10 bits. */
int rand_r(unsigned *seed) {
    int number = 0;
    for (int turn = 0; turn < 3; turn++) {
        *seed = *seed * 1103515245 + 12345;
        number = number << 10 | (*seed >> 16 & (turn == 0 ? 2047 : 1023));
    }
    return number;
}
