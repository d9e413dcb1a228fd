/* What the library knows of each thread, and the futexes that all its waiting is built on. */
#ifndef THREAD_H
#define THREAD_H

#include "../linux/system_call.h"
#include "lock.h"

#include <errno.h>
#include <pthread.h>

/* Every edge of "happens before" that the library makes is one of these pairs on the same address:
   what a thread did before RELEASED comes before what another does after a later ACQUIRED. That
   includes the start and the joining of a thread. LOCKED and UNLOCKING also say who holds a lock, and
   OWN_LOCK counts the library's own, which make no edges. */
#ifdef __CHECKED__
void __check_released(const void *object), __check_acquired(const void *object);
void __check_locked(const void *word), __check_unlocking(const void *word, const void *released);
void __check_own_lock(int change);
#define RELEASED(object) __check_released(object)
#define ACQUIRED(object) __check_acquired(object)
#define LOCKED(word) __check_locked(word)
#define UNLOCKING(word, released) __check_unlocking(word, released)
#define OWN_LOCK(lock, change) (is_on_own_stack(lock) ? (void)0 : __check_own_lock(change))
#else
#define RELEASED(object) ((void)0)
#define ACQUIRED(object) ((void)0)
#define LOCKED(word) ((void)0)
#define UNLOCKING(word, released) ((void)0)
#define OWN_LOCK(lock, change) ((void)0)
#endif

#define LOAD(place) __atomic_load_n(place, __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(place, value, __ATOMIC_SEQ_CST)
#define EXCHANGE(place, value) __atomic_exchange_n(place, value, __ATOMIC_SEQ_CST)
#define ADD(place, amount) __atomic_add_fetch(place, amount, __ATOMIC_SEQ_CST)
#define REPLACE(place, old, new) __sync_bool_compare_and_swap(place, old, new)

enum { JOINABLE, DETACHED, FINISHED };

/* A `pthread_t` is the address of one of these. */
struct thread {
    /* The kernel's number for it. The kernel clears and wakes this when the stack is no longer used. */
    int id;
    int state;
    void *(*start)(void *);
    void *argument, *result;
    unsigned long long blocked_signals;
    /* The pages that hold its stack, its variables and this. */
    char *mapping;
    size_t mapping_size;
    struct thread *next_finished;
    int is_cancelled, cancel_state, cancel_type, is_waiting;
    struct __cleanup *cleanups;
    /* A value counts only if it was set in the present generation of its key. */
    struct { unsigned generation; const void *value; } specific[PTHREAD_KEYS_MAX];
};

#ifdef __THREADS__
extern __thread struct thread *__self __attribute__((tls_model("initial-exec")));
#else
extern struct thread *__self;
#endif

/* How many threads have not begun to exit. */
extern int __living_threads, __has_threads;

enum { EVERYONE = __INT_MAX__, CANCELLABLE = 1 };

/* Waits while `*word` is `value`, but may return early. `deadline` is on `clock`, and may be NULL.
   Gives 0, ETIMEDOUT, EINTR or EINVAL. */
int __wait_while(int *word, int value, int clock, const struct timespec *deadline, int is_cancellable);
void __wake(int *word, int count);

/* A plain lock in one word, which is 0 when it is free. These give 0 or an error. */
int __lock_word(int *word, const struct timespec *deadline);
int __try_word(int *word);
void __unlock_word(int *word);

void __destroy_specific(void) __attribute__((weak));
int __create_thread(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
void __exit_thread(void *result) __attribute__((noreturn));

#endif
