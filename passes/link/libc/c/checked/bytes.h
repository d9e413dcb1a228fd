/* Tests, copies and fills of bytes, with no checks. Most ranges are short, and are handled as a
   first and a last piece that may overlap, which takes no loop. */
#include "checks.h"

typedef unsigned short __attribute__((may_alias)) Pair;

#define INLINE static inline __attribute__((always_inline))
#define HEAD(Piece, start) (*(Piece *)(start))
#define TAIL(Piece, start, size) (*(Piece *)((char *)(start) + (size) - sizeof(Piece)))

/* Returns what `with` gives for the widest piece, if two such cover `size` bytes. */
#define RETURN_IF_SHORT(size, with) \
    if ((size) - WORD <= WORD) return with(Word); \
    if ((size) - 4 < 4) return with(HalfWord); \
    if ((size) - 2 < 2) return with(Pair); \
    if ((size) == 1) return with(unsigned char)

#define HAS_MARK(word) HAS_ZERO_BYTE(((word) & REPEATED(~3)) ^ REPEATED(GAP))

INLINE int is_zero(const unsigned char *next, size_t size) {
#define IS_ZERO(Piece) !(HEAD(Piece, next) | TAIL(Piece, next, size))
    RETURN_IF_SHORT(size, IS_ZERO);
    if (size == 0)
        return 1;
    for (; size > 4 * WORD; next += 4 * WORD, size -= 4 * WORD)
        if (AT(next, 0) | AT(next, WORD) | AT(next, 2 * WORD) | AT(next, 3 * WORD))
            return 0;
    for (; size > WORD; next += WORD, size -= WORD)
        if (AT(next, 0))
            return 0;
    return !TAIL(Word, next, size);
}

INLINE void fill(unsigned char *next, size_t size, Word pattern) {
#define FILL(Piece) (void)(HEAD(Piece, next) = pattern, TAIL(Piece, next, size) = pattern)
    RETURN_IF_SHORT(size, FILL);
    if (size == 0)
        return;
    unsigned char *last = next + size - WORD;
    for (unsigned char *end = next + (size & -(4 * WORD)); next != end; next += 4 * WORD)
        AT(next, 0) = AT(next, WORD) = AT(next, 2 * WORD) = AT(next, 3 * WORD) = pattern;
    for (; next < last; next += WORD)
        AT(next, 0) = pattern;
    AT(last, 0) = pattern;
}

#define MOVE(Piece) ({ \
    Piece head = HEAD(Piece, from), tail = TAIL(Piece, from, size); \
    HEAD(Piece, to) = head, TAIL(Piece, to, size) = tail; \
    (void)0; \
})

INLINE void move(unsigned char *to, const unsigned char *from, size_t size) {
    RETURN_IF_SHORT(size, MOVE);
    if (size == 0)
        return;
    /* If the pointer is bad, the report should have its own address. */
    Word head = HEAD(volatile Word, from), tail = TAIL(volatile Word, from, size);
    if ((size_t)(to - from) < size) {
        for (; size > WORD; size -= WORD)
            TAIL(Word, to, size) = TAIL(Word, from, size);
        HEAD(Word, to) = head;
        return;
    }
    unsigned char *last = to + size - WORD;
    for (unsigned char *end = to + (size & -(4 * WORD)); to != end; to += 4 * WORD, from += 4 * WORD) {
        AT(to, 0) = AT(from, 0);
        AT(to, WORD) = AT(from, WORD);
        AT(to, 2 * WORD) = AT(from, 2 * WORD);
        AT(to, 3 * WORD) = AT(from, 3 * WORD);
    }
    for (; to < last; to += WORD, from += WORD)
        AT(to, 0) = AT(from, 0);
    AT(last, 0) = tail;
}

/* Makes a short copy of set bytes that needs no report, with that of its shadow. Tells whether it has. */
INLINE int move_if_plain(unsigned char *to, const unsigned char *from, size_t size) {
#define MOVE_IF_PLAIN(Piece) ({ \
    Word first = HEAD(Piece, SHADOW(to)), last = TAIL(Piece, SHADOW(to), size); \
    int is_plain = !(HEAD(Piece, SHADOW(from)) | TAIL(Piece, SHADOW(from), size)); \
    if (is_plain && (first | last) && (is_plain = !(HAS_MARK(first) | HAS_MARK(last) | __check_clean))) \
        HEAD(Piece, SHADOW(to)) = TAIL(Piece, SHADOW(to), size) = 0; \
    if (is_plain) \
        MOVE(Piece); \
    is_plain; \
})
    RETURN_IF_SHORT(size, MOVE_IF_PLAIN);
    return 0;
}
