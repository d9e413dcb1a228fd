/* Comparing strings. The two are seldom aligned alike, so each stretch stops at the nearer end of a page. */
#ifndef WIDTH
#define THIS_FILE "compare.c"
#include "vectors.h"

int strcmp(const char *left, const char *right) { return WIDEST(strcmp, left, right); }

int strncmp(const char *left, const char *right, size_t count) { return WIDEST(strncmp, left, right, count); }
#else

/* Zero where the strings differ or end. */
#define AGREEMENT(at) LEAST(LOAD(left + (at)), EQUAL(LOAD(left + (at)), LOAD(right + (at))))
#define DIFFERENCE(at) (is_counted && (at) >= count ? 0 : (unsigned char)left[at] - (unsigned char)right[at])

INLINE int SIZED(compare)(const char *left, const char *right, size_t count, int is_counted) {
    size_t at = 0;
    Mask stops;
    if (__builtin_expect(HAS_ROOM(left, GROUP) && HAS_ROOM(right, GROUP), 1))
        for (; at < GROUP; at += WIDTH) {
            if ((stops = ZEROS(AGREEMENT(at))))
                return DIFFERENCE(at + FIRST(stops));
            if (is_counted && at + WIDTH >= count)
                return 0;
        }
    while (!is_counted || at < count) {
        size_t end = at + PAGE - (IN_PAGE(left + at) > IN_PAGE(right + at) ? IN_PAGE(left + at) : IN_PAGE(right + at));
        if (end < WIDTH) {
            for (; at < end; at++)
                if (left[at] != right[at] || !left[at])
                    return DIFFERENCE(at);
            continue;
        }
        end = is_counted && end > count && count >= WIDTH ? count : end;
        /* Going back over bytes that agree aligns one of the two. */
        if (at >= WIDTH)
            at -= (uintptr_t)(left + at) % WIDTH;
        for (; at + GROUP <= end; at += GROUP)
            if (ZEROS(LEAST(LEAST(AGREEMENT(at), AGREEMENT(at + WIDTH)), LEAST(AGREEMENT(at + 2 * WIDTH), AGREEMENT(at + 3 * WIDTH)))))
                break;
        for (; at + WIDTH < end; at += WIDTH)
            if ((stops = ZEROS(AGREEMENT(at))))
                return DIFFERENCE(at + FIRST(stops));
        if ((stops = ZEROS(AGREEMENT(end - WIDTH))))
            return DIFFERENCE(end - WIDTH + FIRST(stops));
        at = end;
    }
    return 0;
}

static int SIZED(strcmp)(const char *left, const char *right) { return SIZED(compare)(left, right, 0, 0); }

static int SIZED(strncmp)(const char *left, const char *right, size_t count) {
    return count ? SIZED(compare)(left, right, count, 1) : 0;
}
#endif
