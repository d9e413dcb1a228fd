/* What happens when a test finds a shadow that is not zero, and the shadow's part in copies.

   Most of these functions are reached through riscv/aside.S, which keeps only the integer
   registers, so nothing here may use any others. */
#include "bytes.h"

#define IS_MARK(shadow) (((shadow) & ~3) == GAP)
#define HAS_NAME(shadow) (((shadow) & ~7) == GAP)

/* Whether any of four words is not `word`. */
#define DIFFERS_FROM(word, start) \
    (AT(start, 0) != (word) || AT(start, WORD) != (word) || AT(start, 2 * WORD) != (word) || AT(start, 3 * WORD) != (word))

Word __check_clean;

/* The shadow that aside.S may clear without further thought. */
Word __check_untouched = REPEATED(UNTOUCHED);

const struct unset __check_all_set;

/* Programs make few different handles, so each is kept for ever. */
enum { HANDLES = 1 << 14, PROBES = 32 };
static struct unset handles[HANDLES];

static const struct unset *handle_for(unsigned long long bits, unsigned source) {
    unsigned hash = (source ^ (unsigned)bits * 31 ^ (unsigned)(bits >> 32) * 7) * 0x9e3779b1u >> 18;
    for (int probe = 0; bits && source && probe < PROBES; probe++) {
        struct unset *entry = &handles[(hash + probe) % HANDLES];
        if (!entry->source) {
            entry->source = source;
            entry->bits = bits;
        }
        /* Another thread may have taken the entry meanwhile. */
        if (entry->source == source && entry->bits == bits)
            return entry;
    }
    return NULL;
}

/* The handle for what is left of a value after arithmetic. */
const struct unset *__check_narrow(const struct unset *value, unsigned low, unsigned high) {
    return handle_for((unsigned long long)high << 32 | low, value->source);
}

/* How many of these bytes there are before the first whose shadow is not that of a set one. */
static inline size_t count_clean(const void *start, size_t size, Word clean) {
    const unsigned char *next = SHADOW(start);
    size_t left = size;
    while (left >= 4 * WORD && !DIFFERS_FROM(clean, next))
        next += 4 * WORD, left -= 4 * WORD;
    while (left >= WORD && (AT(next, 0) == clean || !AT(next, 0)))
        next += WORD, left -= WORD;
    while (left > 0 && (*next == (unsigned char)clean || !*next))
        next++, left--;
    return size - left;
}

int __check_is_clean(const void *start, size_t size) { return count_clean(start, size, __check_clean) == size; }

/* Stops the program unless it may touch these bytes, and tells whether they are all set. */
static int admit_for(const void *start, size_t size, long how, const void *caller) {
    size_t clean = count_clean(start, size, __check_clean);
    if (clean < size && !(how & NAMED) && !(__check_omitted & NO_MEMORY)) {
        const unsigned char *next = SHADOW(start) + clean;
        size_t left = size - clean;
        while (left >= 4 * WORD && !DIFFERS_FROM(REPEATED(UNTOUCHED), next))
            next += 4 * WORD, left -= 4 * WORD;
        while (left >= WORD && !HAS_MARK(AT(next, 0)))
            next += WORD, left -= WORD;
        for (; left > 0; next++, left--)
            if (IS_MARK(*next))
                __check_failed(start, size, how & WRITES, NULL);
    }
    if (__check_clean)
        __check_watch(start, size, how, caller);
    return clean == size;
}

INLINE int admit(const void *start, size_t size, long how) {
    return is_zero(SHADOW(start), size) || admit_for(start, size, how, NULL);
}

void __check_range(const void *start, size_t size, long is_write) { admit(start, size, is_write ? WRITES : 0); }

/* Whether code without checks has written near here. A byte that it has written may well be UNSET. */
static int was_written(const unsigned char *start, size_t size) {
    const unsigned char *next = (const unsigned char *)((unsigned long)start & ~7UL);
    for (; next < start + size || (unsigned long)next % 8; next++)
        if (*SHADOW(next) == UNTOUCHED && *next != UNSET)
            return 1;
    return 0;
}

const struct unset *__check_load(const void *start, long, long, long how, const void *caller) {
    const unsigned char *bytes = start, *shadow = SHADOW(start), *first = NULL;
    size_t size = how & SIZE;
    if (size == WORD && AT(shadow, 0) == __check_untouched && AT(bytes, 0) == REPEATED(UNSET) && *shadow)
        return handle_for(-1, SOURCE(start));
    if (admit_for(start, size, how, caller))
        return NULL;
    unsigned long long bits = 0;
    int is_untouched = 0;
    for (size_t index = size; index--;) {
        unsigned mask = shadow[index] == UNTOUCHED ? 0xff : HAS_NAME(shadow[index]) ? 0 : shadow[index];
        is_untouched |= shadow[index] == UNTOUCHED;
        bits = bits << 8 | mask;
        if (mask)
            first = bytes + index;
    }
    if (!first)
        return NULL;
    if (is_untouched && !(how & CONTAINED) && was_written(bytes, size))
        return NULL;
    if (size > 8)
        bits = -1;
    else if (size < 8 && how & SIGNED && bits >> (8 * size - 1))
        bits |= -1ULL << 8 * size;
    return handle_for(bits, SOURCE(first));
}

void __check_store(void *start, const struct unset *value, long, long how, const void *caller) {
    unsigned char *shadow = SHADOW(start);
    size_t size = how & SIZE;
    int is_clean = admit_for(start, size, how, caller);
    if (!value || __check_omitted & NO_UNSET) {
        if (!is_clean)
            fill(shadow, size, __check_clean);
        return;
    }
    unsigned long long bits = value->bits;
    for (size_t index = 0; index < size; index++, bits >>= 8) {
        unsigned char mask = size > 8 ? 0xff : bits;
        /* The few masks that would be taken for names lose a bit. */
        shadow[index] = !mask ? __check_clean : HAS_NAME(mask) ? mask & 0x7f : mask;
        if (mask)
            SOURCE((char *)start + index) = value->source;
    }
}

void __check_set(void *start, size_t size) {
    if (!admit(start, size, WRITES))
        fill(SHADOW(start), size, __check_clean);
}

/* For a variable that is declared without a value. */
void __check_unset(void *start, size_t size, const struct unset *value) {
    if (__check_omitted & NO_UNSET || size == 0)
        return;
    fill(start, size, REPEATED(UNSET));
    fill(SHADOW(start), size, REPEATED(UNTOUCHED));
    size_t covered = ((unsigned long)start % 4 + size + 3) & -4;
    fill((unsigned char *)&SOURCE(start), covered, (unsigned)value->source * (~0UL / 0xffffffff));
}

static void copy_shadow(unsigned char *to, const unsigned char *from, size_t size) {
    if (((unsigned long)to | (unsigned long)from | size) % 4 == 0) {
        move((unsigned char *)&SOURCE(to), (unsigned char *)&SOURCE(from), size);
    } else {
        int is_backwards = (size_t)(to - from) < size;
        for (size_t done = 0; done < size; done++) {
            size_t index = is_backwards ? size - 1 - done : done;
            if (*SHADOW(from + index) && *SHADOW(from + index) != WATCHED)
                SOURCE(to + index) = SOURCE(from + index);
        }
    }
    move(SHADOW(to), SHADOW(from), size);
    for (size_t index = 0; __check_clean && index < size; index++)
        if (!*SHADOW(to + index))
            *SHADOW(to + index) = WATCHED;
}

/* Checks a copy that is about to be made, and makes that of the shadow. */
void __check_copy(void *to, const void *from, size_t size) {
    /* A union of one word that is not wholly set is common enough for a short cut. */
    if (size == WORD && !__check_clean && ((unsigned long)to | (unsigned long)from) % WORD == 0) {
        Word old = AT(SHADOW(to), 0), new = AT(SHADOW(from), 0);
        if (!HAS_MARK(old) && !HAS_MARK(new)) {
            AT(SHADOW(to), 0) = new;
            if (new)
                AT(&SOURCE(to), 0) = AT(&SOURCE(from), 0);
            return;
        }
    }
    int is_set = admit(from, size, 0), was_set = admit(to, size, WRITES);
    if (!is_set)
        copy_shadow(to, from, size);
    else if (!was_set)
        fill(SHADOW(to), size, __check_clean);
}

void __check_move(void *to, const void *from, size_t size) {
    __check_copy(to, from, size);
    move(to, from, size);
}

void __check_fill(void *to, long byte, size_t size) {
    __check_set(to, size);
    fill(to, size, REPEATED(byte));
}

/* The unset arguments, or the result, of the call that is being made wait with the thread. A struct is
   sent by address. */
void __check_send(const void *callee, const void *value, long, long position) {
    if (position == NOWHERE)
        return;
    if (__check_thread.addressee != callee)
        __check_thread.waiting = 0;
    __check_thread.addressee = callee;
    __check_thread.sent[position] = value;
    __check_thread.waiting |= 1UL << position;
}

void __check_send_bytes(const void *callee, const void *start, size_t size, long position) {
    if (!admit(start, size, 0))
        __check_send(callee, start, 0, position);
}

const void *__check_receive(const void *callee, long, long, long position) {
    unsigned long waiting = __check_thread.addressee == callee ? __check_thread.waiting : 0;
    __check_thread.waiting = waiting & ~(1UL << position | 1UL << RESULT);
    return waiting >> position & 1 ? __check_thread.sent[position] : NULL;
}

void __check_receive_bytes(const void *callee, void *start, size_t size, long position) {
    const void *from = __check_receive(callee, 0, 0, position);
    if (from)
        copy_shadow(start, from, size);
    else if (!__check_is_clean(start, size))
        fill(SHADOW(start), size, __check_clean);
}
