/* Tells the checker of the accesses and the synchronisation that it needs for finding races. */
#include "checks.h"

/* While four bytes are set, their SOURCE is free to say which of them the checker has heard of in
   some thread's present epoch: the stamp, four bits for writes, and four for reads. */
static int is_news(unsigned long start, size_t size, long how) {
    unsigned stamp = __check_thread.stamp;
    int is_new = !stamp;
    for (unsigned long next = start, end = start + size; next < end; next = (next | 3) + 1) {
        unsigned bytes = (end - next < 4 ? (1 << (end - next)) - 1 : 15) << next % 4 & 15;
        unsigned wanted = how & WRITES ? bytes << 4 | bytes : bytes;
        if (*(HalfWord *)SHADOW(next & ~3UL) != (HalfWord)REPEATED(WATCHED))
            return 1;
        unsigned known = (SOURCE(next) & ~0xff) == stamp ? SOURCE(next) : stamp;
        if (wanted & ~known) {
            SOURCE(next) = known | wanted;
            is_new = 1;
        }
    }
    return is_new;
}

void __check_watch(const void *start, size_t size, long how, const void *caller) {
    if (how & (CONTAINED | ATOMIC) || __check_thread.own_locks || size == 0 || !*SHADOW(start))
        return;
    if (size > 64 || is_news((unsigned long)start, size, how))
        RAW_CALL(CHECK_ACCESS, start, size, how & WRITES, caller);
}

void __check_synchronise(const void *object, long, long, long kind) { RAW_CALL(CHECK_SYNCHRONISE, kind, object); }

#ifdef __THREADS__
extern int __has_threads;

/* The first call once a thread is to be made comes from the only thread. */
static void tell(long kind, const void *object, const void *other) {
    if (__has_threads && !__check_clean && !(__check_omitted & NO_RACES)) {
        __check_clean = REPEATED(WATCHED);
        __check_untouched = 0;
        RAW_CALL(CHECK_WATCH);
    }
    RAW_CALL(CHECK_SYNCHRONISE, kind, object, other);
}
#else
#define tell(kind, object, other) ((void)0)
#endif

void __check_released(const void *object) { tell(RELEASE, object, NULL); }
void __check_acquired(const void *object) { tell(ACQUIRE, object, NULL); }
void __check_locked(const void *word) { tell(LOCK_TAKEN, word, NULL); }
void __check_unlocking(const void *word, const void *released) { tell(LOCK_GIVEN, word, released); }

/* What the library does under a lock of its own is not watched, and orders nothing: a `printf` in each
   of two threads must not hide a race. */
void __check_own_lock(int change) { __check_thread.own_locks += change; }
