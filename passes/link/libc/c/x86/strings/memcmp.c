/* Comparing memory. All of both blocks may be read, so the last vector overlaps the one before it. */
#ifndef WIDTH
#define THIS_FILE "memcmp.c"
#include "vectors.h"

int memcmp(const void *left, const void *right, size_t count) { return WIDEST(memcmp, left, right, count); }
#else

#define SAME(at) EQUAL(LOAD(left + (at)), LOAD(right + (at)))
#define DIFFERENCES(at) (MASK(SAME(at)) ^ BELOW(WIDTH))
#define DIFFERENCE(at) (left[at] - right[at])

static int SIZED(memcmp)(const unsigned char *left, const unsigned char *right, size_t count) {
    size_t at = 0;
    Mask found;
    if (count <= WIDTH) {
        if (__builtin_expect(count > 0 && HAS_ROOM(left, WIDTH) && HAS_ROOM(right, WIDTH), 1))
            return (found = DIFFERENCES(0) & BELOW(count)) ? DIFFERENCE(FIRST(found)) : 0;
        while (at < count && left[at] == right[at])
            at++;
        return at < count ? DIFFERENCE(at) : 0;
    }
    if ((found = DIFFERENCES(0)))
        return DIFFERENCE(FIRST(found));
    at = WIDTH;
    if (count > 2 * GROUP)
        for (at -= (uintptr_t)left % WIDTH; at + GROUP < count; at += GROUP)
            if (MASK(SAME(at) & SAME(at + WIDTH) & (SAME(at + 2 * WIDTH) & SAME(at + 3 * WIDTH))) != BELOW(WIDTH))
                break;
    for (; at + WIDTH < count; at += WIDTH)
        if ((found = DIFFERENCES(at)))
            return DIFFERENCE(at + FIRST(found));
    return (found = DIFFERENCES(count - WIDTH)) ? DIFFERENCE(count - WIDTH + FIRST(found)) : 0;
}
#endif
