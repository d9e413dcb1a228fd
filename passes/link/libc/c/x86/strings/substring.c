/* The searches for a string in another.

   Vectors find the places where the needle's first and last bytes both fit, and only those are
   compared. Where too many such comparisons fail, the two-way algorithm takes over, which is slower
   on most text but always linear. */
#ifndef WIDTH
#define _GNU_SOURCE
#include <string.h>

#define RETURN_TYPE void *
#define AVAILABLE(haystack, size, at, length) ((at) + (length) <= (size))
#include <str-two-way.h>

/* Failed comparisons may cost this many bytes for each that has been passed, and each counts as
   that many more than its length. */
enum { ALLOWANCE = 16, OVERHEAD = 64 };

static const char *two_way(const char *haystack, size_t size, const char *needle, size_t length) {
    return two_way_long_needle((const unsigned char *)haystack, size, (const unsigned char *)needle, length);
}

/* The haystack is measured a piece at a time, so that an early match does not cost its whole length. */
static const char *two_way_in_string(const char *haystack, const char *needle, size_t length) {
    for (size_t most = 2 * length + 256;; most *= 2) {
        size_t size = strnlen(haystack, most);
        const char *found = two_way(haystack, size, needle, length);
        if (found || size < most)
            return found;
    }
}

#define THIS_FILE "substring.c"
#include "vectors.h"

void *memmem(const void *haystack, size_t size, const void *needle, size_t length) {
    if (length <= 1)
        return length ? memchr(haystack, *(const char *)needle, size) : (void *)haystack;
    return size < length ? NULL : (void *)WIDEST(memmem, haystack, size, needle, length);
}

char *strstr(const char *haystack, const char *needle) {
    if (!needle[0] || !needle[1])
        return needle[0] ? strchr(haystack, needle[0]) : (char *)haystack;
    return (char *)WIDEST(strstr, haystack, needle);
}
#else

#define FITS(at) (EQUAL(LOAD(haystack + (at)), first) & EQUAL(LOAD(ends + (at)), last))

/* Whether the needle fits at none of a vector's places, and more places follow. */
#define IS_BLANK(at) (is_string ? !MASK(FITS(at) | EQUAL(LOAD(ends + (at)), SPREAD(0))) : (at) + WIDTH < places && !MASK(FITS(at)))

/* The haystack is no shorter than the needle. If it `is_string`, it has no `size`. */
INLINE const char *SIZED(find)(const char *haystack, size_t size, const char *needle, size_t length, int is_string) {
    const char *ends = haystack + length - 1;
    size_t places = size - length + 1, wasted = 0;
    for (size_t at = 0; is_string || at < places;) {
        Mask fits, beyond;
        size_t next = at + 1;
        if (__builtin_expect(HAS_ROOM(ends + at, WIDTH), 1)) {
            Vector first = SPREAD(needle[0]), last = SPREAD(needle[length - 1]);
            if (IS_BLANK(at))
                for (at += WIDTH - (uintptr_t)(ends + at) % WIDTH; IS_BLANK(at);)
                    at += WIDTH;
            fits = MASK(FITS(at) & EQUAL(LOAD(haystack + at + 1), SPREAD(needle[1])));
            beyond = is_string ? ZEROS(LOAD(ends + at)) : places - at < WIDTH ? 1U << (places - at) : 0;
            next = at + WIDTH - (uintptr_t)(ends + at) % WIDTH;
        } else {
            fits = haystack[at] == needle[0] && ends[at] == needle[length - 1];
            beyond = is_string && !ends[at];
        }
        for (fits &= ~beyond & (beyond - 1); fits; fits &= fits - 1) {
            size_t place = at + FIRST(fits);
            if (memcmp(haystack + place, needle, length) == 0)
                return haystack + place;
            wasted += length + OVERHEAD;
            if (wasted > ALLOWANCE * (place + length + OVERHEAD))
                return is_string ? two_way_in_string(haystack + place, needle, length)
                                 : two_way(haystack + place, size - place, needle, length);
        }
        if (beyond)
            break;
        at = next;
    }
    return NULL;
}

static const char *SIZED(memmem)(const char *haystack, size_t size, const char *needle, size_t length) {
    return SIZED(find)(haystack, size, needle, length, 0);
}

static const char *SIZED(strstr)(const char *haystack, const char *needle) {
    Mask zeros = HAS_ROOM(needle, WIDTH) && HAS_ROOM(haystack, WIDTH) ? ZEROS(LOAD(needle)) : 0;
    size_t length = zeros ? FIRST(zeros) : strlen(needle);
    if (zeros ? ZEROS(LOAD(haystack)) & BELOW(length) : strnlen(haystack, length) < length)
        return NULL;
    return SIZED(find)(haystack, 0, needle, length, 1);
}
#endif
