/* What takes the place of memory.c where no access may be misaligned. Whole words are used only if
   single bytes can bring both blocks to a word's boundary at once. */
#include "words.h"

#define ARE_IN_STEP(first, second) IS_ALIGNED((size_t)(first) ^ (size_t)(second))

/* Copies upwards, reading each word before a store can reach it. `memmove` relies on that. */
void *memcpy(void *destination, const void *source, size_t count) {
    char *to = destination, *end = to + count;
    const char *from = source;
    if (count >= 2 * WORD && ARE_IN_STEP(to, from)) {
        while (!IS_ALIGNED(to))
            *to++ = *from++;
        for (char *last = end - WORD; to <= last; to += WORD, from += WORD)
            AT(to, 0) = AT(from, 0);
    }
    while (to != end)
        *to++ = *from++;
    return destination;
}

/* A name of our own, because a compiler may assume that what is passed to `memcpy` does not overlap. */
void *__copy_upwards(void *, const void *, size_t) __attribute__((alias("memcpy")));

void *memmove(void *destination, const void *source, size_t count) {
    if ((size_t)destination - (size_t)source >= count)
        return __copy_upwards(destination, source, count);
    char *start = destination, *to = start + count;
    const char *from = (const char *)source + count;
    if (count >= 2 * WORD && ARE_IN_STEP(to, from)) {
        while (!IS_ALIGNED(to))
            *--to = *--from;
        while (to >= start + WORD) {
            to -= WORD, from -= WORD;
            AT(to, 0) = AT(from, 0);
        }
    }
    while (to != start)
        *--to = *--from;
    return destination;
}

void *memset(void *destination, int byte, size_t count) {
    char *to = destination, *end = to + count;
    if (count >= 2 * WORD) {
        while (!IS_ALIGNED(to))
            *to++ = byte;
        for (char *last = end - WORD; to <= last; to += WORD)
            AT(to, 0) = REPEATED(byte);
    }
    while (to != end)
        *to++ = byte;
    return destination;
}

int memcmp(const void *first, const void *second, size_t count) {
    const unsigned char *left = first, *right = second, *end = left + count;
    if (IS_ALIGNED(left) && IS_ALIGNED(right))
        while ((size_t)(end - left) >= WORD && AT(left, 0) == AT(right, 0))
            left += WORD, right += WORD;
    for (; left != end; left++, right++)
        if (*left != *right)
            return *left - *right;
    return 0;
}
