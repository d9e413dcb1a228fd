/* With shadow.c, the functions that the pass `instrument` calls. What happens at every call of a
   function is done here, at the speed of translated code; the rest is passed on to the checker.

   Local variables that pointers can reach live on a second stack, which grows upwards. Apart from
   the living variables, all of it is marked, or else allows no access yet. */
#include "checks.h"

#include <sys/mman.h>

/* The words before each variable. The checker reads them too. */
struct local {
    struct local *previous;
    size_t size;
    const char *description;
    void *pushed_from;
    /* The bytes that this and all older variables would take on the ordinary stack. */
    size_t total;
    /* Whether its block has ended, and has not been entered again. */
    size_t has_expired;
};

enum {
    ORDINARY_STACK = 8 << 20,
    SECOND_STACK = 192 << 20,
    /* The first part is used only once, and with wide gaps. So in a small program no new variable
       takes the place of one that a stale pointer still points to. */
    FRESH = 4 << 20,
    WIDE_GAP = 4096,
    NARROW_GAP = 64,
    MARKED_AHEAD = 64 << 10,
};

unsigned long __check_omitted;

struct check_thread __check_thread;

#define NEWEST __check_thread.newest
#define STACK __check_thread.stack
#define VARIABLE_OF(local) ((char *)((local) + 1))
#define LOCAL_OF(variable) ((struct local *)(variable) - 1)

/* Each variable is aligned and has a gap after it, so its shadow is written in whole words. */
static inline Word *fill_words(const char *start, size_t size, Word pattern) {
    Word *next = (Word *)SHADOW(start), *end = next + size / WORD;
    for (Word *fours_end = next + (size / WORD & -4); next != fours_end; next += 4)
        next[0] = next[1] = next[2] = next[3] = pattern;
    while (next != end)
        *next++ = pattern;
    return next;
}

static inline void set_marks(const char *start, size_t size, Word marks) {
    if (__builtin_expect(size == WORD, 1)) {
        AT(SHADOW(start), 0) = marks, AT(SHADOW(start), WORD) = REPEATED(GAP);
        return;
    }
    /* The low bytes of the last word still belong to the variable. */
    Word beyond = ~0UL << size % WORD * 8;
    Word *last = size < WORD ? (Word *)SHADOW(start) : fill_words(start, size, marks);
    *last = marks ^ ((marks ^ REPEATED(GAP)) & beyond);
}

extern void __close_streams(void) __attribute__((weak));
extern int __has_threads __attribute__((weak));

/* The checker sends the program here once it has found a mistake, so that what was printed before
   is not lost in a buffer. */
static void last_words(void) {
    /* The other threads have been ended, perhaps with a stream's lock in hand. */
    if (&__has_threads)
        __has_threads = 0;
    if (__close_streams)
        __close_streams();
    RAW_CALL(SYS_exit_group, 0);
}

void __check_start(void) {
    static const char message[] = "this program has memory checks: run it with `callpipe run checked`\n";
    long start = RAW_CALL(SYS_mmap, 0, SECOND_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (RAW_CALL(CHECK_START, &__check_thread, start, SECOND_STACK, last_words, sizeof __check_thread) != 0) {
        RAW_CALL(SYS_write, 2, message, sizeof message - 1);
        RAW_CALL(SYS_exit_group, 126);
    }
    STACK.bottom = STACK.fresh = STACK.marked_end = (char *)start;
    STACK.end = STACK.bottom + SECOND_STACK;
}

void __check_declare(void *start, size_t size, const char *description, size_t gap) {
    RAW_CALL(CHECK_DECLARE, start, size, description, gap, __builtin_return_address(0));
}

/* `variable` is where the access should have stayed, if the code names one. */
void __check_failed(const void *start, size_t size, long is_write, void *variable) {
    RAW_CALL(CHECK_FAILED, start, size, is_write, variable);
}

void __check_omit(unsigned long families) { RAW_CALL(CHECK_OMIT, __check_omitted |= families); }

void __check_source(const struct unset *value, const char *description) {
    RAW_CALL(CHECK_SOURCE, value->source, description, __builtin_return_address(0));
}

void __check_decided(const struct unset *value, const char *purpose) { RAW_CALL(CHECK_DECIDED, value->source, purpose); }

void __check_arithmetic(const char *operation, const void *operands) { RAW_CALL(CHECK_ARITHMETIC, operation, operands); }

void __check_bound(long value, long low, long high, long size) { RAW_CALL(CHECK_BOUND, value, low, high, size); }

void __check_apart(const void *to, size_t written, const void *from, size_t read) {
    int overlap = (size_t)to - (size_t)from < read || (size_t)from - (size_t)to < written;
    if (overlap && written && read && !(__check_omitted & NO_OVERLAP)) {
        /* A count that is far too large is the better explanation. */
        __check_range(from, read, 0);
        __check_range(to, written, 1);
        RAW_CALL(CHECK_OVERLAP, to, written, from, read);
    }
}

static inline char *place_after(char *top, size_t gap, size_t alignment) {
    unsigned long mask = (alignment - 1) | 15;
    return (char *)(((unsigned long)top + gap + mask) & ~mask);
}

static inline void *settle(char *variable, size_t size, const char *description, void *pushed_from, size_t total) {
    /* One by one: the header lies in the gap, where `memcpy` would refuse to write. */
    struct local *local = LOCAL_OF(variable);
    local->previous = NEWEST;
    local->size = size;
    local->description = description;
    local->pushed_from = pushed_from;
    local->total = total + size;
    local->has_expired = 0;
    NEWEST = local;
    set_marks(variable, size, __check_clean);
    return variable;
}

/* Places a variable in the fresh part, or where the stack has never been. Its name keeps it out of reports. */
static __attribute__((noinline))
void *__check_ground(size_t size, size_t alignment, const char *description, void *pushed_from, char *top, size_t total) {
    int is_fresh = top < STACK.bottom + FRESH;
    char *variable = place_after(top, is_fresh ? WIDE_GAP : NARROW_GAP, alignment), *end = variable + size;
    if (size > ORDINARY_STACK - total || end + 2 * MARKED_AHEAD > STACK.end)
        RAW_CALL(CHECK_EXHAUSTED, size, description);
    while (STACK.marked_end < end + MARKED_AHEAD) {
        if (RAW_CALL(SYS_mprotect, STACK.marked_end, MARKED_AHEAD, PROT_READ | PROT_WRITE) != 0)
            RAW_CALL(CHECK_EXHAUSTED, size, description);
        fill_words(STACK.marked_end, MARKED_AHEAD, REPEATED(GAP));
        STACK.marked_end += MARKED_AHEAD;
    }
    if (is_fresh)
        STACK.fresh = end < STACK.bottom + FRESH ? end : STACK.bottom + FRESH;
    if (STACK.fresh == STACK.bottom + FRESH)
        STACK.trodden_end = STACK.marked_end - MARKED_AHEAD;
    return settle(variable, size, description, pushed_from, total);
}

void *__check_push(size_t size, size_t alignment, const char *description) {
    size_t total = NEWEST ? NEWEST->total : 0;
    char *top = NEWEST ? VARIABLE_OF(NEWEST) + NEWEST->size : NULL;
    top = top < STACK.fresh ? STACK.fresh : top;
    char *variable = place_after(top, NARROW_GAP, alignment);
    if (__builtin_expect(size > ORDINARY_STACK - total || variable + size > STACK.trodden_end, 0))
        return __check_ground(size, alignment, description, __builtin_return_address(0), top, total);
    return settle(variable, size, description, __builtin_return_address(0), total);
}

void __check_release(struct local *kept, long mark) {
    struct local *local = NEWEST;
    Word marks = REPEATED(mark);
    for (; (unsigned long)local > (unsigned long)kept; local = local->previous)
        set_marks(VARIABLE_OF(local), local->size, marks);
    NEWEST = local;
}

void __check_expire(char *variable) {
    LOCAL_OF(variable)->has_expired = 1;
    set_marks(variable, LOCAL_OF(variable)->size, REPEATED(OUT_OF_SCOPE));
}

/* Stores that name the variable may have given some of it a shadow already, which stays. */
void __check_revive(char *variable) {
    struct local *local = LOCAL_OF(variable);
    if (!local->has_expired)
        return;
    local->has_expired = 0;
    for (unsigned char *next = SHADOW(variable), *end = next + local->size; next < end; next += WORD)
        if (AT(next, 0) == REPEATED(OUT_OF_SCOPE))
            AT(next, 0) = __check_clean;
        else
            for (unsigned char *byte = next; byte < next + WORD && byte < end; byte++)
                if (*byte == OUT_OF_SCOPE)
                    *byte = __check_clean;
}
