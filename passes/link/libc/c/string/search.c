/* The string functions that programs spend time in. picolibc has the others. */
#include "words.h"

size_t strlen(const char *string) {
    const char *next = string;
    for (; !IS_ALIGNED(next); next++)
        if (!*next)
            return next - string;
    while (!HAS_ZERO_BYTE(AT(next, 0)))
        next += WORD;
    while (*next)
        next++;
    return next - string;
}

void *memchr(const void *memory, int wanted, size_t count) {
    const unsigned char *next = memory, byte = wanted;
    for (; count > 0 && !IS_ALIGNED(next); next++, count--)
        if (*next == byte)
            return (void *)next;
    for (Word pattern = REPEATED(byte); count >= WORD && !HAS_ZERO_BYTE(AT(next, 0) ^ pattern); count -= WORD)
        next += WORD;
    for (; count > 0; next++, count--)
        if (*next == byte)
            return (void *)next;
    return NULL;
}

char *strchr(const char *next, int wanted) {
    char byte = wanted;
    for (; !IS_ALIGNED(next); next++)
        if (*next == byte || !*next)
            return *next == byte ? (char *)next : NULL;
    for (Word pattern = REPEATED(byte); !(HAS_ZERO_BYTE(AT(next, 0)) | HAS_ZERO_BYTE(AT(next, 0) ^ pattern));)
        next += WORD;
    for (; *next != byte; next++)
        if (!*next)
            return NULL;
    return (char *)next;
}

int strcmp(const char *first, const char *second) {
    const unsigned char *left = (const unsigned char *)first, *right = (const unsigned char *)second;
    if (IS_ALIGNED((size_t)left | (size_t)right))
        while (AT(left, 0) == AT(right, 0) && !HAS_ZERO_BYTE(AT(left, 0)))
            left += WORD, right += WORD;
    while (*left == *right && *left)
        left++, right++;
    return *left - *right;
}
