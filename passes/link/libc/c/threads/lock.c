/* Waiting, and the lock that the others are made of (Drepper, "Futexes Are Tricky", 2011).

   No futex is marked as private, so every kind of lock also works in memory that processes share. */
#include "thread.h"

enum { FUTEX_WAKE = 1, FUTEX_WAIT_BITSET = 9, FUTEX_CLOCK_REALTIME = 256 };
enum { FREE, TAKEN, CONTENDED };

static struct thread first_thread;

#ifdef __THREADS__
__thread
#endif
struct thread *__self = &first_thread;

int __living_threads = 1, __has_threads;

int __wait_while(int *word, int value, int clock, const struct timespec *deadline, int is_cancellable) {
    struct kernel_time time = {0, 0};
    if (deadline) {
        if (deadline->tv_nsec < 0 || deadline->tv_nsec >= 1000000000)
            return EINVAL;
        time = (struct kernel_time){deadline->tv_sec < 0 ? 0 : deadline->tv_sec, deadline->tv_nsec};
    }
    long operation = FUTEX_WAIT_BITSET | (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
    struct kernel_time *limit = deadline ? &time : NULL;
    long result = is_cancellable ? RAW_WAIT(SYS_futex, word, operation, value, limit, 0, -1)
                                 : RAW_CALL(SYS_futex, word, operation, value, limit, 0, -1);
    return result == -ETIMEDOUT || result == -EINTR ? -result : 0;
}

void __wake(int *word, int count) { RAW_CALL(SYS_futex, word, FUTEX_WAKE, count); }

static inline int take_word(int *word, const struct timespec *deadline) {
    if (REPLACE(word, FREE, TAKEN))
        return 0;
    while (EXCHANGE(word, CONTENDED) != FREE) {
        int error = __wait_while(word, CONTENDED, CLOCK_REALTIME, deadline, 0);
        if (error && error != EINTR)
            return error;
    }
    return 0;
}

static inline void give_word(int *word) {
    if (EXCHANGE(word, FREE) == CONTENDED)
        __wake(word, 1);
}

int __try_word(int *word) {
    if (!REPLACE(word, FREE, TAKEN))
        return EBUSY;
    LOCKED(word);
    return 0;
}

int __lock_word(int *word, const struct timespec *deadline) {
    int error = take_word(word, deadline);
    if (!error)
        LOCKED(word);
    return error;
}

void __unlock_word(int *word) {
    UNLOCKING(word, word);
    give_word(word);
}

#ifdef __THREADS__
#ifdef __CHECKED__
/* Such a lock guards nothing, as in the stream that `sprintf` makes. A stack ends at its `struct thread`. */
static int is_on_own_stack(struct lock *lock) {
    unsigned long start = (unsigned long)__builtin_frame_address(0), place = (unsigned long)lock;
    return place - start < 64 << 10 && (__self == &first_thread || place < (unsigned long)__self);
}
#endif

static int is_own(struct lock *lock) { return __atomic_load_n(&lock->owner, __ATOMIC_RELAXED) == __self; }

static struct lock *count_in(struct lock *lock) {
    __atomic_store_n(&lock->owner, __self, __ATOMIC_RELAXED);
    OWN_LOCK(lock, 1);
    lock->depth++;
    return lock;
}

struct lock *__take(struct lock *lock) {
    if (!is_own(lock))
        take_word(&lock->word, NULL);
    return count_in(lock);
}

int __try_to_take(struct lock *lock) { return (is_own(lock) || REPLACE(&lock->word, FREE, TAKEN)) && count_in(lock); }

void __give(struct lock *lock) {
    int depth = --lock->depth;
    OWN_LOCK(lock, -1);
    if (depth > 0)
        return;
    __atomic_store_n(&lock->owner, NULL, __ATOMIC_RELAXED);
    give_word(&lock->word);
}
#endif
