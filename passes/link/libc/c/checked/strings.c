/* Takes the place of each function that copies a string, with a test that the two do not overlap.
   It is compiled with checks, once for each function: NAME is that, and FOR_ with it is defined. */
#include "checks.h"

#if defined FOR_wcscpy || defined FOR_wcsncpy || defined FOR_wcscat || defined FOR_wcsncat
typedef wchar_t Character;
#else
typedef char Character;
#endif

static inline size_t length_within(const Character *text, size_t limit) {
    size_t length = 0;
    while (length < limit && text[length])
        length++;
    return length;
}

/* Copies at most `limit` characters to `to + start`, and adds zeros: up to the limit if it `pads`,
   and otherwise one. Gives the end of the characters. */
static inline __attribute__((always_inline))
Character *copy(Character *to, size_t start, const Character *from, size_t limit, int pads) {
    size_t length = length_within(from, limit), zeros = pads ? limit - length : 1, size = sizeof *to;
    __check_apart(to, (start + length + zeros) * size, from, (length + (length < limit)) * size);
    __check_range(to + start, (length + zeros) * size, 1);
    __check_move(to + start, from, length * size);
    __check_fill(to + start + length, 0, zeros * size);
    return to + start + length;
}

#if defined FOR_strcpy || defined FOR_wcscpy
Character *NAME(Character *to, const Character *from) { return copy(to, 0, from, -1, 0), to; }
#elif defined FOR_stpcpy
Character *NAME(Character *to, const Character *from) { return copy(to, 0, from, -1, 0); }
#elif defined FOR_strncpy || defined FOR_wcsncpy
Character *NAME(Character *to, const Character *from, size_t count) { return copy(to, 0, from, count, 1), to; }
#elif defined FOR_stpncpy
Character *NAME(Character *to, const Character *from, size_t count) { return copy(to, 0, from, count, 1); }
#elif defined FOR_strcat || defined FOR_wcscat
Character *NAME(Character *to, const Character *from) { return copy(to, length_within(to, -1), from, -1, 0), to; }
#else
Character *NAME(Character *to, const Character *from, size_t count) {
    return copy(to, length_within(to, -1), from, count, 0), to;
}
#endif
