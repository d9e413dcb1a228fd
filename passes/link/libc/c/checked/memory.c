/* Takes the place of string/memory.c. */
#include "bytes.h"

void *memmove(void *to, const void *from, size_t count) {
    if (!move_if_plain(to, from, count))
        __check_move(to, from, count);
    return to;
}

void *__copy_upwards(void *, const void *, size_t) __attribute__((alias("memmove")));

void *memcpy(void *to, const void *from, size_t count) {
    /* Compilers call it to assign a struct to itself. */
    if (to != from && ((size_t)to - (size_t)from < count || (size_t)from - (size_t)to < count))
        __check_apart(to, count, from, count);
    if (!move_if_plain(to, from, count))
        __check_move(to, from, count);
    return to;
}

void *memset(void *to, int byte, size_t count) {
    __check_fill(to, byte, count);
    return to;
}

static void require_set(const unsigned char *bytes, size_t count) {
    if (__check_is_clean(bytes, count))
        return;
    for (size_t index = 0; index < count; index++) {
        const struct unset *value = __check_load(bytes + index, 0, 0, 1, NULL);
        if (value)
            __check_decided(value, "is compared");
    }
}

int memcmp(const void *first, const void *second, size_t count) {
    const unsigned char *left = first, *right = second;
    size_t same = 0;
    int is_plain = is_zero(SHADOW(left), count) && is_zero(SHADOW(right), count);
    if (!is_plain) {
        __check_range(left, count, 0);
        __check_range(right, count, 0);
    }
    while (count - same >= WORD && AT(left, same) == AT(right, same))
        same += WORD;
    while (same < count && left[same] == right[same])
        same++;
    /* What follows the first difference decides nothing. */
    if (!is_plain) {
        require_set(left, same + (same < count));
        require_set(right, same + (same < count));
    }
    return same < count ? left[same] - right[same] : 0;
}
