/* The searches for a byte that is in a set, or is not. */
#include "vectors.h"

enum { LARGEST_SMALL_SET = 16 };

INLINE size_t span_by_table(const char *string, const char *set, int is_inside) {
    const unsigned char *next = (const unsigned char *)string;
    unsigned char is_member[256] = {0};
    for (; *set; set++)
        is_member[(unsigned char)*set] = 1;
    is_member[0] = !is_inside;
    for (;; next += 4)
        for (int at = 0; at < 4; at++)
            if (is_member[next[at]] != is_inside)
                return (const char *)next + at - string;
}

static size_t strspn_sse2(const char *string, const char *set) { return span_by_table(string, set, 1); }

static size_t strcspn_sse2(const char *string, const char *set) { return span_by_table(string, set, 0); }

#pragma GCC push_options
#pragma GCC target("avx2")

static inline Mask zeros(__m128i bytes) { return _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())); }

/* `pcmpistri` compares each of 16 bytes with each of a set, and takes both to end at a zero. */
INLINE size_t span(const char *string, const char *set, int is_inside) {
    if (__builtin_expect(!HAS_ROOM(set, 16) || !HAS_ROOM(string, 16), 0))
        return (is_inside ? strspn_sse2 : strcspn_sse2)(string, set);
    __m128i members = _mm_loadu_si128((const __m128i *)set);
    if (__builtin_expect(!zeros(members) && set[LARGEST_SMALL_SET], 0))
        return (is_inside ? strspn_sse2 : strcspn_sse2)(string, set);
    for (const char *next = string;; next = (const char *)((uintptr_t)next & -16) + 16) {
        __m128i bytes = _mm_loadu_si128((const __m128i *)next);
        unsigned index = is_inside ? _mm_cmpistri(members, bytes, _SIDD_CMP_EQUAL_ANY | _SIDD_NEGATIVE_POLARITY)
                                   : _mm_cmpistri(members, bytes, _SIDD_CMP_EQUAL_ANY);
        if (index < 16)
            return next - string + index;
        if (!is_inside && zeros(bytes))
            return next - string + FIRST(zeros(bytes));
    }
}

static size_t strspn_avx2(const char *string, const char *set) { return span(string, set, 1); }

static size_t strcspn_avx2(const char *string, const char *set) { return span(string, set, 0); }

#pragma GCC pop_options

size_t strspn(const char *string, const char *set) { return WIDEST(strspn, string, set); }

size_t strcspn(const char *string, const char *set) { return WIDEST(strcspn, string, set); }

char *strpbrk(const char *string, const char *set) {
    string += strcspn(string, set);
    return *string ? (char *)string : NULL;
}
