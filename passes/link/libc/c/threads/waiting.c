/* Conditions, locks for readers and writers, barriers and semaphores.

   A thread that is woken may destroy the object at once. So whoever wakes it has by then made its
   last access, and a waiter on a condition makes none after its wait. What waits is inlined, so that
   the report of a deadlock names the function that the program called. */
#include "thread.h"

#include <semaphore.h>

/* The top bit of a word says that a thread is waiting for the rest to change. */
#define AWAITED (-__INT_MAX__ - 1)

static int wait_for_change(int *word, int seen, const struct timespec *deadline, int is_cancellable) {
    if (!(seen & AWAITED) && !REPLACE(word, seen, seen | AWAITED))
        return 0;
    return __wait_while(word, seen | AWAITED, CLOCK_REALTIME, deadline, is_cancellable);
}

/* Replaces what was seen, and wakes those who wait. False if the word has changed meanwhile. */
static int change(int *word, int seen, int new) {
    if (!REPLACE(word, seen, new & ~AWAITED))
        return 0;
    if (seen & AWAITED)
        __wake(word, EVERYONE);
    return 1;
}

int pthread_cond_init(pthread_cond_t *condition, const pthread_condattr_t *attributes) {
    *condition = (pthread_cond_t){0, attributes ? attributes->__clock : CLOCK_REALTIME};
    return 0;
}

int pthread_cond_destroy(pthread_cond_t *condition) { return (void)condition, 0; }

static void lock_again(void *mutex) { pthread_mutex_lock(mutex); }

static inline __attribute__((always_inline)) int await(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *deadline) {
    int signals = LOAD(&condition->__signals), clock = condition->__clock, error = pthread_mutex_unlock(mutex);
    if (error)
        return error;
    pthread_cleanup_push(lock_again, mutex);
    error = __wait_while(&condition->__signals, signals, clock, deadline, CANCELLABLE);
    pthread_cleanup_pop(1);
    return error == EINTR ? 0 : error;
}

int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex) { return await(condition, mutex, NULL); }
int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *deadline) { return await(condition, mutex, deadline); }
int pthread_cond_signal(pthread_cond_t *condition) { return ADD(&condition->__signals, 1), __wake(&condition->__signals, 1), 0; }
int pthread_cond_broadcast(pthread_cond_t *condition) { return ADD(&condition->__signals, 1), __wake(&condition->__signals, EVERYONE), 0; }

/* The word counts readers, or is this. As with glibc, readers do not make way for a waiting writer.
   A reader releases `__writer`, which only writers acquire, so that readers are not ordered. */
enum { WRITING = __INT_MAX__ };

int pthread_rwlock_init(pthread_rwlock_t *lock, const pthread_rwlockattr_t *attributes) {
    return (void)attributes, *lock = (pthread_rwlock_t){0, 0}, 0;
}

int pthread_rwlock_destroy(pthread_rwlock_t *lock) { return (void)lock, 0; }

static inline __attribute__((always_inline)) int enter(pthread_rwlock_t *lock, int is_writer, int may_wait, const struct timespec *deadline) {
    for (;;) {
        int seen = LOAD(&lock->__word), holders = seen & ~AWAITED;
        if (is_writer ? holders == 0 : holders < WRITING - 1) {
            if (REPLACE(&lock->__word, seen, is_writer ? seen | WRITING : seen + 1))
                break;
            continue;
        }
        if (!may_wait)
            return EBUSY;
        if (LOAD(&lock->__writer) == (pthread_t)RAW_CALL(SYS_gettid))
            return EDEADLK;
        int error = wait_for_change(&lock->__word, seen, deadline, 0);
        if (error && error != EINTR)
            return error;
    }
    LOCKED(&lock->__word);
    if (is_writer) {
        ACQUIRED(&lock->__writer);
        STORE(&lock->__writer, RAW_CALL(SYS_gettid));
    }
    return 0;
}

int pthread_rwlock_rdlock(pthread_rwlock_t *lock) { return enter(lock, 0, 1, NULL); }
int pthread_rwlock_tryrdlock(pthread_rwlock_t *lock) { return enter(lock, 0, 0, NULL); }
int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *deadline) { return enter(lock, 0, 1, deadline); }
int pthread_rwlock_wrlock(pthread_rwlock_t *lock) { return enter(lock, 1, 1, NULL); }
int pthread_rwlock_trywrlock(pthread_rwlock_t *lock) { return enter(lock, 1, 0, NULL); }
int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *deadline) { return enter(lock, 1, 1, deadline); }

int pthread_rwlock_unlock(pthread_rwlock_t *lock) {
    for (;;) {
        int seen = LOAD(&lock->__word), holders = seen & ~AWAITED;
        if (holders == 0)
            return EPERM;
        if (holders == WRITING)
            STORE(&lock->__writer, 0);
        UNLOCKING(&lock->__word, holders == WRITING ? (void *)&lock->__word : &lock->__writer);
        if (holders == WRITING || holders == 1 ? change(&lock->__word, seen, 0) : REPLACE(&lock->__word, seen, seen - 1))
            return 0;
    }
}

int pthread_barrier_init(pthread_barrier_t *barrier, const pthread_barrierattr_t *attributes, unsigned count) {
    if (count == 0 || count > __INT_MAX__)
        return EINVAL;
    return (void)attributes, *barrier = (pthread_barrier_t){count, 0, 0, 0}, 0;
}

/* Threads that have been let through may not have left yet. */
int pthread_barrier_destroy(pthread_barrier_t *barrier) {
    for (int seen; (seen = LOAD(&barrier->__inside)) & ~AWAITED;)
        wait_for_change(&barrier->__inside, seen, NULL, 0);
    ACQUIRED(&barrier->__inside);
    return 0;
}

/* The round that a thread belongs to, and its place in it,
   both come from the count of arrivals. */
int pthread_barrier_wait(pthread_barrier_t *barrier) {
    unsigned count = barrier->__count, seen, next;
    /* The count starts again at the last multiple that fits. */
    unsigned rounds = __INT_MAX__ / count & ~1u, round;
    ADD(&barrier->__inside, 1);
    do {
        seen = LOAD(&barrier->__arrived);
        round = seen / count;
        next = rounds && seen + 1 == rounds * count ? 0 : seen + 1;
        /* Two rounds in a row have different addresses, so a fast thread's next work is not ordered. */
        RELEASED((char *)&barrier->__round + round % 2);
    } while (!REPLACE(&barrier->__arrived, seen, next));
    int is_last = next % count == 0;
    if (is_last)
        __wake(&barrier->__arrived, EVERYONE);
    while (!is_last && (seen = LOAD(&barrier->__arrived)) / count == round)
        __wait_while(&barrier->__arrived, seen, CLOCK_MONOTONIC, NULL, 0);
    ACQUIRED((char *)&barrier->__round + round % 2);
    RELEASED(&barrier->__inside);
    do
        seen = LOAD(&barrier->__inside);
    while (!change(&barrier->__inside, seen, seen - 1));
    return is_last ? PTHREAD_BARRIER_SERIAL_THREAD : 0;
}

int sem_init(sem_t *semaphore, int is_shared, unsigned value) {
    return (void)is_shared, value > SEM_VALUE_MAX ? __checked(-EINVAL) : (semaphore->__word = value, 0);
}

int sem_destroy(sem_t *semaphore) { return (void)semaphore, 0; }
int sem_getvalue(sem_t *semaphore, int *value) { return *value = LOAD(&semaphore->__word) & ~AWAITED, 0; }

static inline __attribute__((always_inline)) int take(sem_t *semaphore, int may_wait, const struct timespec *deadline) {
    for (;;) {
        int seen = LOAD(&semaphore->__word), error = 0;
        if (!(seen & ~AWAITED))
            error = may_wait ? wait_for_change(&semaphore->__word, seen, deadline, CANCELLABLE) : EAGAIN;
        else if (REPLACE(&semaphore->__word, seen, seen - 1))
            return ACQUIRED(semaphore), 0;
        if (error)
            return __checked(-error);
    }
}

int sem_wait(sem_t *semaphore) { return take(semaphore, 1, NULL); }
int sem_trywait(sem_t *semaphore) { return take(semaphore, 0, NULL); }
int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) { return take(semaphore, 1, deadline); }

int sem_post(sem_t *semaphore) {
    RELEASED(semaphore);
    for (;;) {
        int seen = LOAD(&semaphore->__word);
        if (seen == SEM_VALUE_MAX)
            return __checked(-EOVERFLOW);
        if (change(&semaphore->__word, seen, seen + 1))
            return 0;
    }
}
