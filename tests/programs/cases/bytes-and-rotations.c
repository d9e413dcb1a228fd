#include <stdint.h>
#include <stdio.h>

#define APART __attribute__((noinline))

APART uint32_t little(const uint8_t *p) { return p[0] | p[1] << 8 | p[2] << 16 | (uint32_t)p[3] << 24; }
APART uint32_t big(const uint8_t *p) { return (uint32_t)p[0] << 24 | p[1] << 16 | p[2] << 8 | p[3]; }
APART int big_signed(const signed char *p) { return p[0] * 256 + (uint8_t)p[1]; }
APART uint32_t middle(const uint8_t *p) { return p[2] << 16 | p[1] << 8; }

APART uint64_t big_wide(const uint8_t *p) {
    uint64_t value = 0;
    for (int i = 0; i < 8; i++) value = value << 8 | p[i];
    return value;
}

APART void put(uint8_t *p, uint64_t x) {
    p[0] = x >> 8, p[1] = x >> 16, p[2] = x >> 24, p[3] = x >> 32;
    p[4] = x >> 56, p[5] = x >> 48;
    p[7] = 0xfe, p[6] = 0xff;
    p[8] = x >> 24, p[9] = x >> 16, p[10] = x >> 8, p[11] = x;
}

APART uint32_t swap(uint32_t x) { return x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24; }
APART uint32_t left(uint32_t x, int n) { return x << (n & 31) | x >> (-n & 31); }
APART uint64_t right(uint64_t x, unsigned n) { return x >> (n & 63) | x << (-n & 63); }
APART uint32_t not_left(uint32_t x, int n) { return x << (n & 31) ^ x >> (-n & 31); }
APART int both(int x, int y) { return x / y * 31 + x % y * 17; }

int main(void) {
    uint8_t bytes[13] = {0};
    __builtin_prefetch(bytes);
    __builtin_prefetch((const char *)0, 1, 0);
    put(bytes + 1, 0x8192a3b4c5d6e7f8);
    for (int i = 0; i < 13; i++) printf("%02x", bytes[i]);
    printf("\n%x %x %x %d\n", (unsigned)little(bytes + 1), (unsigned)big(bytes + 3), (unsigned)middle(bytes),
           big_signed((signed char *)bytes + 2));
    printf("%llx %x %d\n", (unsigned long long)big_wide(bytes + 1), (unsigned)swap(0x8192a3b4), both(-47, 5));
    for (int n = 0; n < 70; n += 32 - n % 3 * 9)
        printf("%x %x %llx\n", (unsigned)left(0x8192a3b4, n + n / 40), (unsigned)not_left(0x8192a3b4, n),
               (unsigned long long)right(0x8192a3b4c5d6e7f8, n));
    return 0;
}
