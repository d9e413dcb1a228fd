/* POSIX's 48-bit linear congruential generator. As in glibc, it starts from 0 if it is not seeded. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MULTIPLIER 0x5deece66d
#define ADDEND 0xb

static unsigned short state[3];
static uint64_t multiplier = MULTIPLIER, addend = ADDEND;

static uint64_t join(const unsigned short parts[3]) { return parts[0] | (uint64_t)parts[1] << 16 | (uint64_t)parts[2] << 32; }

static uint64_t step(unsigned short parts[3]) {
    uint64_t next = join(parts) * multiplier + addend;
    parts[0] = next, parts[1] = next >> 16, parts[2] = next >> 32;
    return join(parts);
}

double erand48(unsigned short parts[3]) { return (int64_t)step(parts) * 0x1p-48; }
long nrand48(unsigned short parts[3]) { return step(parts) >> 17; }
long jrand48(unsigned short parts[3]) { return (int32_t)(step(parts) >> 16); }
double drand48(void) { return erand48(state); }
long lrand48(void) { return nrand48(state); }
long mrand48(void) { return jrand48(state); }

unsigned short *seed48(unsigned short seed[3]) {
    static unsigned short before[3];
    unsigned short wanted[3] = {seed[0], seed[1], seed[2]};
    memcpy(before, state, sizeof state);
    memcpy(state, wanted, sizeof state);
    multiplier = MULTIPLIER, addend = ADDEND;
    return before;
}

void srand48(long seed) { seed48((unsigned short[]){0x330e, seed, seed >> 16}); }

void lcong48(unsigned short parameters[7]) {
    memcpy(state, parameters, sizeof state);
    multiplier = join(parameters + 3), addend = parameters[6];
}
