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

int __try_word(int *word) {
    if (!REPLACE(word, FREE, TAKEN))
        return EBUSY;
    ACQUIRED(word);
    return 0;
}

int __lock_word(int *word, const struct timespec *deadline) {
    if (__try_word(word) == 0)
        return 0;
    while (EXCHANGE(word, CONTENDED) != FREE) {
        int error = __wait_while(word, CONTENDED, CLOCK_REALTIME, deadline, 0);
        if (error && error != EINTR)
            return error;
    }
    ACQUIRED(word);
    return 0;
}

void __unlock_word(int *word) {
    RELEASED(word);
    if (EXCHANGE(word, FREE) == CONTENDED)
        __wake(word, 1);
}

#ifdef __THREADS__
static int is_own(struct lock *lock) { return __atomic_load_n(&lock->owner, __ATOMIC_RELAXED) == __self; }

static struct lock *count_in(struct lock *lock) {
    __atomic_store_n(&lock->owner, __self, __ATOMIC_RELAXED);
    lock->depth++;
    return lock;
}

struct lock *__take(struct lock *lock) {
    if (!is_own(lock))
        __lock_word(&lock->word, NULL);
    return count_in(lock);
}

int __try_to_take(struct lock *lock) { return (is_own(lock) || __try_word(&lock->word) == 0) && count_in(lock); }

void __give(struct lock *lock) {
    if (--lock->depth > 0)
        return;
    __atomic_store_n(&lock->owner, NULL, __ATOMIC_RELAXED);
    __unlock_word(&lock->word);
}
#endif
