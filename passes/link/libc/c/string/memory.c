/* Copying, filling and comparing memory. The last word of a block overlaps the one before it,
   which saves a loop over single bytes. */
#include "words.h"

/* Everything is loaded before anything is stored, so the blocks may overlap. */
#define COPY_UP_TO_TWO_WORDS(to, from, count) \
    if (count >= WORD) { \
        Word first = AT(from, 0), last = AT(from, count - WORD); \
        AT(to, 0) = first; \
        AT(to, count - WORD) = last; \
    } else if (count >= 4) { \
        HalfWord first = *(HalfWord *)from, last = *(HalfWord *)(from + count - 4); \
        *(HalfWord *)to = first; \
        *(HalfWord *)(to + count - 4) = last; \
    } else if (count > 0) { \
        char first = from[0], middle = from[count / 2], last = from[count - 1]; \
        to[0] = first; \
        to[count / 2] = middle; \
        to[count - 1] = last; \
    }

/* Copies upwards, reading each word before a store can reach it. `memmove` relies on that. */
void *memcpy(void *destination, const void *source, size_t count) {
    char *to = destination;
    const char *from = source;
    if (count <= 2 * WORD) {
        COPY_UP_TO_TWO_WORDS(to, from, count)
        return destination;
    }
    char *last = to + count - WORD;
    Word last_word = AT(from, count - WORD);
    if (count > 8 * WORD) {
        for (char *stop = last - 7 * WORD; to < stop; to += 8 * WORD, from += 8 * WORD) {
            AT(to, 0 * WORD) = AT(from, 0 * WORD);
            AT(to, 1 * WORD) = AT(from, 1 * WORD);
            AT(to, 2 * WORD) = AT(from, 2 * WORD);
            AT(to, 3 * WORD) = AT(from, 3 * WORD);
            AT(to, 4 * WORD) = AT(from, 4 * WORD);
            AT(to, 5 * WORD) = AT(from, 5 * WORD);
            AT(to, 6 * WORD) = AT(from, 6 * WORD);
            AT(to, 7 * WORD) = AT(from, 7 * WORD);
        }
    }
    for (; to < last; to += WORD, from += WORD)
        AT(to, 0) = AT(from, 0);
    AT(last, 0) = last_word;
    return destination;
}

/* A name of our own, because a compiler may assume that what is passed to `memcpy` does not overlap. */
void *__copy_upwards(void *, const void *, size_t) __attribute__((alias("memcpy")));

void *memmove(void *destination, const void *source, size_t count) {
    char *to = destination;
    const char *from = source;
    if (count <= 2 * WORD || (size_t)to - (size_t)from >= count)
        return __copy_upwards(destination, source, count);
    Word first_word = AT(from, 0);
    for (to += count, from += count; count > 4 * WORD; count -= 4 * WORD) {
        to -= 4 * WORD, from -= 4 * WORD;
        AT(to, 3 * WORD) = AT(from, 3 * WORD);
        AT(to, 2 * WORD) = AT(from, 2 * WORD);
        AT(to, 1 * WORD) = AT(from, 1 * WORD);
        AT(to, 0 * WORD) = AT(from, 0 * WORD);
    }
    for (; count > WORD; count -= WORD) {
        to -= WORD, from -= WORD;
        AT(to, 0) = AT(from, 0);
    }
    AT(destination, 0) = first_word;
    return destination;
}

void *memset(void *destination, int byte, size_t count) {
    char *to = destination;
    if (count < WORD) {
        for (char *end = to + count; to != end; to++)
            *to = byte;
        return destination;
    }
    Word pattern = byte ? REPEATED(byte) : 0;
    char *last = to + count - WORD;
    if (count > 8 * WORD) {
        for (char *stop = last - 7 * WORD; to < stop; to += 8 * WORD) {
            AT(to, 0 * WORD) = AT(to, 1 * WORD) = AT(to, 2 * WORD) = AT(to, 3 * WORD) = pattern;
            AT(to, 4 * WORD) = AT(to, 5 * WORD) = AT(to, 6 * WORD) = AT(to, 7 * WORD) = pattern;
        }
    }
    for (; to < last; to += WORD)
        AT(to, 0) = pattern;
    AT(last, 0) = pattern;
    return destination;
}

int memcmp(const void *first, const void *second, size_t count) {
    const unsigned char *left = first, *right = second, *end = left + count;
    while ((size_t)(end - left) >= WORD && AT(left, 0) == AT(right, 0))
        left += WORD, right += WORD;
    for (; left != end; left++, right++)
        if (*left != *right)
            return *left - *right;
    return 0;
}
