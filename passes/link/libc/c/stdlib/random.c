/* `rand` and `random` give the numbers that glibc's give, so that a program prints the same with
   either library. Each is the sum of the numbers 3 and 31 places before it, without its low bit. */
#include "../threads/lock.h"

#include <errno.h>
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

/* The start comes from Park and Miller's generator, x * 16807 mod 2^31 - 1. */
static inline void fill(uint32_t *numbers, int count, unsigned seed) {
    int64_t value = seed ? (int32_t)seed : 1;
    for (int index = 0; index < count; index++) {
        numbers[index] = value;
        value = value * 16807 % INT32_MAX;
        value += value < 0 ? INT32_MAX : 0;
    }
}

/* A state of the program's own, from `initstate`. Its size chooses the lags, and the least has a
   linear congruential generator instead. While one is in use, `oldest` is negative. */
static struct state { uint16_t kind, oldest; uint32_t history[]; } *chosen;
static const struct { int bytes, long_lag, short_lag; } kinds[] = {{8, 1, 0}, {32, 7, 3}, {64, 15, 1}, {128, 31, 3}, {256, 63, 1}};
static int usual_oldest;

static __attribute__((noinline)) int next_of_chosen(void) {
    int lag = kinds[chosen->kind].long_lag, at = chosen->oldest;
    if (chosen->kind == 0)
        return chosen->history[0] = (chosen->history[0] * 1103515245 + 12345) & INT32_MAX;
    chosen->oldest = (at + 1) % lag;
    return (chosen->history[at] += chosen->history[(at + lag - kinds[chosen->kind].short_lag) % lag]) >> 1;
}

static __attribute__((noinline)) void seed_chosen(unsigned seed) {
    fill(chosen->history, kinds[chosen->kind].long_lag, seed);
    chosen->oldest = kinds[chosen->kind].short_lag;
    for (int count = 0; chosen->kind && count < 10 * kinds[chosen->kind].long_lag; count++)
        next_of_chosen();
}

char *setstate(char *state) {
    HOLD(lock);
    char *before = chosen ? (char *)chosen : (char *)history;
    if (!chosen)
        usual_oldest = oldest;
    chosen = state == (char *)history ? NULL : (struct state *)state;
    oldest = chosen ? -1 : usual_oldest;
    return before;
}

char *initstate(unsigned seed, char *state, size_t size) {
    HOLD(lock);
    int kind = 4;
    while (size < (size_t)kinds[kind].bytes)
        if (kind-- == 0)
            return errno = EINVAL, NULL;
    char *before = setstate(state);
    chosen->kind = kind;
    seed_chosen(seed);
    return before;
}

static void seed_with(unsigned seed) {
    HOLD(lock);
    if (chosen) {
        seed_chosen(seed);
        return;
    }
    fill(history, LONG_LAG, seed);
    oldest = SHORT_LAG;
    for (int count = 0; count < 10 * LONG_LAG; count++)
        step();
}

static int next(void) {
    HOLD(lock);
    if (oldest < 0) {
        if (chosen)
            return next_of_chosen();
        seed_with(1);
    }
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
