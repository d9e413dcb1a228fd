/* Mutexes, and what else a program with one thread may want. */
#include "thread.h"

pthread_t pthread_self(void) { return (pthread_t)__self; }
int pthread_equal(pthread_t first, pthread_t second) { return first == second; }

int pthread_once(pthread_once_t *state, void (*function)(void)) {
    enum { NOT_BEGUN, RUNNING, AWAITED, DONE };
    for (int seen; (seen = LOAD(state)) != DONE;) {
        if (seen == NOT_BEGUN && REPLACE(state, NOT_BEGUN, RUNNING)) {
            function();
            RELEASED(state);
            if (EXCHANGE(state, DONE) == AWAITED)
                __wake(state, EVERYONE);
        } else if (seen == AWAITED || REPLACE(state, RUNNING, AWAITED)) {
            __wait_while(state, AWAITED, CLOCK_MONOTONIC, NULL, 0);
        }
    }
    ACQUIRED(state);
    return 0;
}

/* After `fork` two threads can have one address, so a mutex that is shared names its owner otherwise. */
enum { KIND = 3, SHARED = 4 };

static pthread_t caller(const pthread_mutex_t *mutex) { return mutex->__type & SHARED ? (pthread_t)RAW_CALL(SYS_gettid) : (pthread_t)__self; }
static int is_own(pthread_mutex_t *mutex) { return __atomic_load_n(&mutex->__owner, __ATOMIC_RELAXED) == caller(mutex); }

int pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes) {
    int type = attributes ? attributes->__type | (attributes->__sharing ? SHARED : 0) : PTHREAD_MUTEX_DEFAULT;
    *mutex = (pthread_mutex_t){type, 0, 0, 0};
    return 0;
}

int pthread_mutex_destroy(pthread_mutex_t *mutex) { return LOAD(&mutex->__word) ? EBUSY : 0; }

/* Inlined, so that the report of a deadlock names the function that the program called. */
static inline __attribute__((always_inline)) int lock(pthread_mutex_t *mutex, int may_wait, const struct timespec *deadline) {
    int kind = mutex->__type & KIND;
    if (kind != PTHREAD_MUTEX_NORMAL && is_own(mutex))
        return kind == PTHREAD_MUTEX_RECURSIVE ? (mutex->__depth++, 0) : may_wait ? EDEADLK : EBUSY;
    int error = may_wait ? __lock_word(&mutex->__word, deadline) : __try_word(&mutex->__word);
    if (!error && kind != PTHREAD_MUTEX_NORMAL)
        __atomic_store_n(&mutex->__owner, caller(mutex), __ATOMIC_RELAXED);
    return error;
}

int pthread_mutex_lock(pthread_mutex_t *mutex) { return lock(mutex, 1, NULL); }
int pthread_mutex_trylock(pthread_mutex_t *mutex) { return lock(mutex, 0, NULL); }
int pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *deadline) { return lock(mutex, 1, deadline); }

int pthread_mutex_unlock(pthread_mutex_t *mutex) {
    if ((mutex->__type & KIND) != PTHREAD_MUTEX_NORMAL) {
        if (!is_own(mutex))
            return EPERM;
        if (mutex->__depth > 0)
            return mutex->__depth--, 0;
        __atomic_store_n(&mutex->__owner, 0, __ATOMIC_RELAXED);
    }
    __unlock_word(&mutex->__word);
    return 0;
}

/* Spinning would only use up the turn in which the holder cannot run. */
int pthread_spin_init(pthread_spinlock_t *word, int sharing) { return (void)sharing, *word = 0; }
int pthread_spin_destroy(pthread_spinlock_t *word) { return (void)word, 0; }
int pthread_spin_lock(pthread_spinlock_t *word) { return __lock_word(word, NULL); }
int pthread_spin_trylock(pthread_spinlock_t *word) { return __try_word(word); }
int pthread_spin_unlock(pthread_spinlock_t *word) { return __unlock_word(word), 0; }

void __push_cleanup(struct __cleanup *cleanup, void (*function)(void *), void *argument) {
    *cleanup = (struct __cleanup){function, argument, __self->cleanups};
    __self->cleanups = cleanup;
}

void __pop_cleanup(struct __cleanup *cleanup, int is_run) {
    __self->cleanups = cleanup->__outer;
    if (is_run)
        cleanup->__function(cleanup->__argument);
}
