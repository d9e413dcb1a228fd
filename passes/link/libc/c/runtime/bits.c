/* Counting and swapping bits, for processors without instructions for it. */
#include "words.h"

#include <stdint.h>

int __clzsi2(uint32_t value) {
    /* The leading zeros of each four-bit number. */
    static const unsigned char zeros[16] = {4, 3, 2, 2, 1, 1, 1, 1};
    int count = 0;
    if (value >> 16 == 0)
        count += 16, value <<= 16;
    if (value >> 24 == 0)
        count += 8, value <<= 8;
    if (value >> 28 == 0)
        count += 4, value <<= 4;
    return count + zeros[value >> 28];
}

/* Adds neighbouring counts of 1, 2, 4, 8 and 16 bits. */
int __popcountsi2(uint32_t value) {
    value -= value >> 1 & 0x55555555;
    value = (value & 0x33333333) + (value >> 2 & 0x33333333);
    value = (value + (value >> 4)) & 0x0f0f0f0f;
    value += value >> 8;
    return (value + (value >> 16)) & 63;
}

uint32_t __bswapsi2(uint32_t value) {
    return value << 24 | (value & 0xff00) << 8 | (value >> 8 & 0xff00) | value >> 24;
}

/* The mask has a one for each trailing zero. */
int __ctzsi2(uint32_t value) { return __popcountsi2(~value & (value - 1)); }

#define TOP(value) ((uint32_t)((value) >> 32))

int __clzdi2(uint64_t value) { return TOP(value) ? __clzsi2(TOP(value)) : 32 + __clzsi2(value); }
int __ctzdi2(uint64_t value) { return (uint32_t)value ? __ctzsi2(value) : 32 + __ctzsi2(TOP(value)); }
int __popcountdi2(uint64_t value) { return __popcountsi2(value) + __popcountsi2(TOP(value)); }
uint64_t __bswapdi2(uint64_t value) { return (uint64_t)__bswapsi2(value) << 32 | __bswapsi2(TOP(value)); }

int __paritysi2(uint32_t value) { return __popcountsi2(value) & 1; }
int __paritydi2(uint64_t value) { return __popcountdi2(value) & 1; }
int __ffssi2(uint32_t value) { return value ? __ctzsi2(value) + 1 : 0; }
int __ffsdi2(uint64_t value) { return value ? __ctzdi2(value) + 1 : 0; }
int __clrsbsi2(int32_t value) { return __clzsi2(value ^ value >> 31) - 1; }
int __clrsbdi2(int64_t value) { return __clzdi2(value ^ value >> 63) - 1; }

#if __SIZEOF_LONG__ == 8
int __clzti2(Double value) { return HIGH(value) ? __clzdi2(HIGH(value)) : 64 + __clzdi2(LOW(value)); }
int __ctzti2(Double value) { return LOW(value) ? __ctzdi2(LOW(value)) : 64 + __ctzdi2(HIGH(value)); }
int __popcountti2(Double value) { return __popcountdi2(LOW(value)) + __popcountdi2(HIGH(value)); }
#endif
