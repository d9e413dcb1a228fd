/* The searches for the last of a byte. */
#ifndef WIDTH
#define THIS_FILE "last.c"
#include "vectors.h"

void *memrchr(const void *start, int byte, size_t count) { return (void *)WIDEST(memrchr, start, byte, count); }

char *strrchr(const char *string, int byte) { return (char *)WIDEST(strrchr, string, byte); }
#else

#define IS_WANTED(address) EQUAL(LOAD(address), wanted)
#define WANTED(address) MASK(IS_WANTED(address))
#define GROUP_HAS_WANTED(group) \
    MASK(IS_WANTED(group) | IS_WANTED((group) + WIDTH) | (IS_WANTED((group) + 2 * WIDTH) | IS_WANTED((group) + 3 * WIDTH)))

static const char *SIZED(memrchr)(const char *start, int byte, size_t count) {
    Vector wanted = SPREAD(byte);
    const char *end = start + count;
    Mask found;
    if (count > WIDTH) {
        if ((found = WANTED(end - WIDTH)))
            return end - WIDTH + LAST(found);
        end = (const char *)((uintptr_t)(end - 1) & -WIDTH);
        while (end - start > GROUP && !GROUP_HAS_WANTED(end - GROUP))
            end -= GROUP;
        for (; end - start > WIDTH; end -= WIDTH)
            if ((found = WANTED(end - WIDTH)))
                return end - WIDTH + LAST(found);
        found = WANTED(start);
    } else if (count == 0) {
        return NULL;
    } else if (__builtin_expect(HAS_ROOM(start, WIDTH), 1)) {
        found = WANTED(start) & BELOW(count);
    } else {
        found = WANTED(end - WIDTH) >> (WIDTH - count);
    }
    return found ? start + LAST(found) : NULL;
}

static const char *SIZED(strrchr)(const char *string, int byte) {
    Vector wanted = SPREAD(byte);
    const char *place = string, *next = (const char *)((uintptr_t)string & -WIDTH), *last = NULL;
    Mask zeros, found;
    if (__builtin_expect(HAS_ROOM(string, WIDTH), 1))
        zeros = ZEROS(LOAD(string)), found = WANTED(string);
    else
        zeros = ZEROS(LOAD(next)) >> (string - next), found = WANTED(next) >> (string - next);
    while (!zeros) {
        last = found ? place + LAST(found) : last;
        next += WIDTH;
        if (next - string > GROUP && (uintptr_t)next % GROUP == 0) {
            const char *group = NULL;
            for (; !ZEROS(LEAST(LEAST(LOAD(next), LOAD(next + WIDTH)), LEAST(LOAD(next + 2 * WIDTH), LOAD(next + 3 * WIDTH)))); next += GROUP)
                group = GROUP_HAS_WANTED(next) ? next : group;
            for (int at = 0; group && at < GROUP; at += WIDTH)
                last = (found = WANTED(group + at)) ? group + at + LAST(found) : last;
        }
        place = next, zeros = ZEROS(LOAD(next)), found = WANTED(next);
    }
    /* The terminator counts as a part of the string. */
    found &= zeros ^ (zeros - 1);
    return found ? place + LAST(found) : last;
}
#endif
