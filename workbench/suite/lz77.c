/* Dictionary compression with hash chains, and its decoder. */
#include <stdio.h>
#include <string.h>
#include "random.h"

enum { SIZE = 40000, WINDOW = 4096, SHORTEST = 3, LONGEST = 18, BUCKETS = 1024, PATIENCE = 24 };

typedef struct { int distance, length; } Match;

static int newest[BUCKETS], older[WINDOW];

static unsigned bucket_of(const uint8_t *at) { return (at[0] * 961u + at[1] * 31u + at[2]) % BUCKETS; }

static Match longest_match(const uint8_t *text, int at, int size) {
    Match best = {0, 0};
    int limit = size - at < LONGEST ? size - at : LONGEST, tries = PATIENCE;
    if (limit < SHORTEST) return best;
    for (int from = newest[bucket_of(text + at)]; from && at - from < WINDOW && tries--; from = older[from % WINDOW]) {
        int length = 0;
        while (length < limit && text[from + length] == text[at + length]) length++;
        if (length > best.length) best = (Match){at - from, length};
    }
    return best;
}

/* Each byte of flags says which of the next eight items are matches. */
static int compress(uint8_t *out, const uint8_t *text, int size) {
    int written = 0, flags = 0;
    for (int at = 0, item = 0; at < size; item++) {
        if (item % 8 == 0) out[flags = written++] = 0;
        Match match = longest_match(text, at, size);
        if (match.length >= SHORTEST) {
            out[flags] |= 1 << item % 8;
            out[written++] = match.distance >> 4;
            out[written++] = match.distance << 4 | (match.length - SHORTEST);
        } else {
            out[written++] = text[at];
            match.length = 1;
        }
        for (; match.length--; at++) {
            if (at + SHORTEST > size) continue;
            int *head = &newest[bucket_of(text + at)];
            older[at % WINDOW] = *head;
            *head = at;
        }
    }
    return written;
}

static void expand(uint8_t *out, const uint8_t *in, const uint8_t *end) {
    for (unsigned flags = 1; in < end; flags >>= 1) {
        if (flags == 1) flags = *in++ | 0x100;
        if (flags & 1) {
            const uint8_t *from = out - (in[0] << 4 | in[1] >> 4);
            for (int length = (in[1] & 15) + SHORTEST; length > 0; length--) *out++ = *from++;
            in += 2;
        } else {
            *out++ = *in++;
        }
    }
}

int main(void) {
    static uint8_t text[SIZE], packed[2 * SIZE], copy[SIZE];
    random_text((char *)text, SIZE);
    int size = compress(packed, text, SIZE);
    expand(copy, packed, packed + size);
    printf("%d bytes became %d\n", SIZE, size);
    return memcmp(text, copy, SIZE) != 0;
}
