/* Byte-at-a-time codecs: CRC-32, Adler-32, 64-bit FNV-1a, and Base64 there and back. */
#include <stdio.h>
#include <string.h>
#include "random.h"

enum { SIZE = 60000 };

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static uint32_t crc32(const uint8_t *bytes, size_t size) {
    uint32_t table[256], crc = ~0u;
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t rest = byte;
        for (int bit = 0; bit < 8; bit++) rest = rest & 1 ? rest >> 1 ^ 0xedb88320 : rest >> 1;
        table[byte] = rest;
    }
    while (size--) crc = table[(crc ^ *bytes++) & 0xff] ^ crc >> 8;
    return ~crc;
}

static uint32_t adler32(const uint8_t *bytes, size_t size) {
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < size; i++) {
        low = (low + bytes[i]) % 65521;
        high = (high + low) % 65521;
    }
    return high << 16 | low;
}

static uint64_t fnv1a(const char *text) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++) hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
    return hash;
}

/* The size is a multiple of three. */
static void encode(char *text, const uint8_t *bytes, int size) {
    for (int i = 0; i < size; i += 3) {
        uint32_t group = bytes[i] << 16 | bytes[i + 1] << 8 | bytes[i + 2];
        for (int shift = 18; shift >= 0; shift -= 6) *text++ = alphabet[group >> shift & 63];
    }
    *text = 0;
}

static void decode(uint8_t *bytes, const char *text) {
    uint32_t bits = 0;
    for (int count = 0; *text; text++) {
        int letter = *text, digit;
        if (letter >= 'a') digit = letter - 'a' + 26;
        else if (letter >= 'A') digit = letter - 'A';
        else if (letter >= '0') digit = letter - '0' + 52;
        else digit = letter == '+' ? 62 : 63;
        bits = bits << 6 | digit;
        if ((count += 6) >= 8) *bytes++ = bits >> (count -= 8);
    }
}

int main(void) {
    static uint8_t data[SIZE], copy[SIZE];
    static char text[SIZE / 3 * 4 + 1];
    for (int i = 0; i < SIZE; i++) data[i] = random_word() >> 11;
    encode(text, data, SIZE);
    decode(copy, text);
    printf("crc %08x, adler %08x\n", (unsigned)crc32(data, SIZE), (unsigned)adler32(copy, SIZE));
    printf("%.16s... has the hash %016llx\n", text, (unsigned long long)fnv1a(text));
    return memcmp(data, copy, SIZE) != 0;
}
