/* SHA-256 (FIPS 180-4), with its constants worked out from the primes. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include "random.h"

typedef struct {
    uint32_t state[8];
    uint8_t block[64];
    uint64_t size;
} Hasher;

static uint32_t initial[8], constants[64];

static uint32_t fraction_bits(double root) { return (uint32_t)((root - (int)root) * 4294967296.0); }

static void make_constants(void) {
    for (int number = 2, count = 0; count < 64; number++) {
        int divisor = 2;
        while (number % divisor != 0) divisor++;
        if (divisor < number) continue;
        if (count < 8) initial[count] = fraction_bits(sqrt(number));
        constants[count++] = fraction_bits(cbrt(number));
    }
}

static uint32_t rotate(uint32_t word, int by) { return word >> by | word << (32 - by); }

static void compress(uint32_t *state, const uint8_t *block) {
    uint32_t w[64];
    for (int i = 0; i < 16; i++, block += 4)
        w[i] = (uint32_t)block[0] << 24 | block[1] << 16 | block[2] << 8 | block[3];
    for (int i = 16; i < 64; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
               (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < 64; i++) {
        uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + constants[i] + w[i];
        uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first;
        d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

static void feed(Hasher *hasher, uint8_t byte) {
    hasher->block[hasher->size++ % 64] = byte;
    if (hasher->size % 64 == 0) compress(hasher->state, hasher->block);
}

static void print_digest(const char *text) {
    Hasher hasher = {.size = 0};
    memcpy(hasher.state, initial, sizeof initial);
    while (*text) feed(&hasher, *text++);
    uint64_t bits = hasher.size * 8;
    feed(&hasher, 0x80);
    while (hasher.size % 64 != 56) feed(&hasher, 0);
    for (int shift = 56; shift >= 0; shift -= 8) feed(&hasher, bits >> shift);
    for (int i = 0; i < 8; i++) printf("%08x", (unsigned)hasher.state[i]);
    printf("\n");
}

int main(void) {
    static char text[50000];
    make_constants();
    print_digest("abc");
    random_text(text, sizeof text);
    print_digest(text);
}
