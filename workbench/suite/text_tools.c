/* Everyday work on strings: searching, wrapping lines, changing case, Base64 and hashing. */
#include <stdio.h>
#include <string.h>
#include "random.h"

enum { SIZE = 24000, COLUMNS = 60 };

typedef struct { char bytes[2 * SIZE]; int length, column; } Writer;

static void put(Writer *out, char c) {
    out->bytes[out->length++] = c;
    if (c == '\n') out->column = 0;
    else out->column++;
}

/* The search of Knuth, Morris and Pratt. */
static int occurrences(const char *text, const char *word) {
    int border[16] = {0}, count = 0, matched = 0;
    for (int i = 1; i < (int)strlen(word); i++) {
        while (matched > 0 && word[i] != word[matched]) matched = border[matched - 1];
        border[i] = matched += word[i] == word[matched];
    }
    for (matched = 0; *text; text++) {
        while (matched > 0 && *text != word[matched]) matched = border[matched - 1];
        matched += *text == word[matched];
        if (!word[matched]) count++, matched = border[matched - 1];
    }
    return count;
}

static int word_length(const char *text) {
    int length = 0;
    while (text[length] && text[length] != ' ' && text[length] != '\n') length++;
    return length;
}

static void wrap(const char *text, Writer *out, int capitalises) {
    while (*text) {
        if (out->column > 0) put(out, out->column + word_length(text) >= COLUMNS ? '\n' : ' ');
        int length = word_length(text);
        for (int i = 0; i < length; i++) {
            int is_small = text[i] >= 'a' && text[i] <= 'z';
            put(out, capitalises && i == 0 && is_small ? text[i] - 'a' + 'A' : text[i]);
        }
        text += length + (text[length] != 0);
    }
}

static void base64(const unsigned char *bytes, int count, Writer *out) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int i = 0; i + 3 <= count; i += 3) {
        uint32_t group = bytes[i] << 16 | bytes[i + 1] << 8 | bytes[i + 2];
        for (int shift = 18; shift >= 0; shift -= 6) put(out, digits[group >> shift & 63]);
    }
}

static void read_bytes(void *to, const char *from, size_t count) { memcpy(to, from, count); }

static uint32_t hash(const Writer *writer) {
    uint32_t sum = 0, word;
    for (int i = 0; i + 4 <= writer->length; i += 4) {
        read_bytes(&word, writer->bytes + i, sizeof word);
        sum = mix(sum << 5 | sum >> 27, word);
    }
    return sum;
}

int main(void) {
    static const char *const words[] = {"the", "compiler", "inin", "rere", "sting"};
    static char text[SIZE];
    static Writer plain, title, encoded;
    random_text(text, SIZE);
    for (int i = 0; i < 5; i++) printf("%s: %d\n", words[i], occurrences(text, words[i]));
    wrap(text, &plain, 0);
    wrap(text, &title, 1);
    base64((unsigned char *)title.bytes, title.length, &encoded);
    printf("%08x %08x %08x\n", (unsigned)hash(&plain), (unsigned)hash(&title), (unsigned)hash(&encoded));
}
