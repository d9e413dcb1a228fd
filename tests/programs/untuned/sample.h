/* What the drivers of the untuned libraries share: their input, and a checksum. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned next_random(void) {
    static unsigned state = 1;
    state = state * 1664525u + 1013904223u;
    return state >> 8;
}

/* Like text: words of which a few are common and most are rare. */
static unsigned char *sample_text(size_t length) {
    enum { WORDS = 4096 };
    static char words[WORDS][12];
    for (int i = 0; i < WORDS; i++) {
        int letters = 2 + next_random() % 8;
        for (int j = 0; j < letters; j++) words[i][j] = 'a' + next_random() % 26;
        words[i][letters] = i % 16 == 15 ? '\n' : ' ';
    }
    unsigned char *text = malloc(length);
    for (size_t at = 0; at < length;) {
        unsigned among = 1u << next_random() % 13;
        for (char *letter = words[next_random() % among]; *letter && at < length;) text[at++] = *letter++;
    }
    return text;
}

static unsigned checksum(unsigned sum, const unsigned char *bytes, size_t length) {
    for (size_t i = 0; i < length; i += 7) sum = sum * 31 + bytes[i];
    return sum + length;
}
