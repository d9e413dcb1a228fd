/* What the library shares with the checker (the crate callpipe-checked).

   Under the pipeline `checked` the library is compiled with __CHECKED__, and with a test of the
   shadow before each access. Only this folder and the compiler's helpers are left without. */
#ifndef CHECKS_H
#define CHECKS_H

#include "../linux/system_call.h"
#include "../string/words.h"

/* The checker's services, which are asked for like system calls. */
enum {
    CHECK_START = 0x7c00, CHECK_DECLARE, CHECK_FAILED, CHECK_EXHAUSTED,
    CHECK_ALLOCATE, CHECK_REALLOCATE, CHECK_FREE, CHECK_SIZE,
    CHECK_OMIT, CHECK_SOURCE, CHECK_DECIDED, CHECK_ARITHMETIC, CHECK_BOUND, CHECK_OVERLAP,
    CHECK_WATCH, CHECK_ACCESS, CHECK_SYNCHRONISE,
};

/* The families of checks that the program does without. */
enum { NO_MEMORY = 1, NO_LEAKS = 2, NO_OVERLAP = 4, NO_UNSET = 8, NO_RACES = 16 };
extern unsigned long __check_omitted;

/* Each byte's shadow is zero if the program may touch it and it is set. The first four of these
   *marks* say why it may not be touched. Any shadow without a name is the mask of the unset bits. */
#define SHADOW(pointer) ((unsigned char *)((unsigned long)(pointer) ^ 1UL << (IS_64_BIT ? 34 : 31)))
enum {
    GAP = 0xa8, FREED, OUT_OF_SCOPE, RETURNED,
    /* It is set, but the program has threads. */
    WATCHED,
    /* It is unset while it holds UNSET. Otherwise the kernel or unchecked code has written it. */
    UNTOUCHED,
};
enum { UNSET = 0xbe };

/* The shadow that set bytes get, in every byte of a word. */
extern Word __check_clean;

/* Where the unset bits of four aligned bytes come from. Only the checker knows what it means. */
#define SOURCE(pointer) (*(HalfWord *)(((unsigned long)(pointer) & ~3UL) ^ (IS_64_BIT ? 1ULL << 33 : 3ULL << 30)))

/* A value in a register has a *handle*, which is NULL if it is set and otherwise points to this. */
struct unset {
    unsigned long long bits;
    unsigned long source;
};

/* What the compiler says of an access. */
enum {
    SIZE = 31,
    SIGNED = 1 << 5,
    /* It names a variable that it lies in, so marks mean nothing. */
    NAMED = 1 << 6,
    /* No other code has the address of that variable. */
    CONTAINED = 1 << 7,
    ATOMIC = 1 << 8,
    WRITES = 1 << 9,
};

/* The kinds of synchronisation. */
enum { RELEASE, ACQUIRE, RELAXED_STORE, RELAXED_LOAD, FENCE, LOCK_TAKEN, LOCK_GIVEN };

/* The positions under which a call's unset result is sent, and under which nothing is. */
enum { RESULT = 30, NOWHERE };

/* What each thread has for itself. The checker exchanges it when another's turn begins, and knows
   the first eight words; compiled code reads the first two. */
extern struct check_thread {
    struct local *newest;
    /* A bit for each position under which something has been sent. */
    unsigned long waiting;
    /* Stands for the time since the thread last released anything. Its low byte is zero. */
    unsigned long stamp;
    /* The second stack, from the bottom up: where the fresh part goes on, how far a variable may reach
       without further thought, how far the marks have been made, and the end. */
    struct { char *bottom, *fresh, *trodden_end, *marked_end, *end; } stack;
    /* How many of the library's own locks it holds. */
    unsigned long own_locks;
    const void *addressee, *sent[NOWHERE];
} __check_thread;

extern Word __check_untouched;

void __check_watch(const void *start, size_t size, long how, const void *caller);
void __check_start(void);
void __check_failed(const void *start, size_t size, long is_write, void *variable);
void __check_range(const void *start, size_t size, long is_write);
void __check_decided(const struct unset *, const char *purpose);
void __check_apart(const void *to, size_t written, const void *from, size_t read);
void __check_move(void *to, const void *from, size_t size);
void __check_fill(void *to, long byte, size_t size);
void __check_copy(void *to, const void *from, size_t size);
void __check_set(void *start, size_t size);
int __check_is_clean(const void *start, size_t size);
const struct unset *__check_load(const void *start, long, long, long how, const void *caller);

#endif
