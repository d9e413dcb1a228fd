/* The locks with which the library guards its own state.

   A program that names `pthread_create` or `thrd_create` gets the library compiled with __THREADS__.
   For any other, these locks are no code at all. */
#ifndef LOCK_H
#define LOCK_H

#ifdef __THREADS__
/* Its owner may take it again. All zeros is a free one. */
struct lock {
    int word, depth;
    void *owner;
};

/* Whether a second thread has ever been made. */
extern int __has_threads;

struct lock *__take(struct lock *lock);
int __try_to_take(struct lock *lock);
void __give(struct lock *lock);

static inline void give_if_taken(struct lock **lock) {
    if (*lock)
        __give(*lock);
}

#define LOCK(declarator) struct lock declarator;
#define STATIC_LOCK(name) static struct lock name;

/* Holds the lock until the end of the block. */
#define HOLD(which) __attribute__((cleanup(give_if_taken), unused)) struct lock *held = __has_threads ? __take(&(which)) : 0
#else
#define LOCK(declarator)
#define STATIC_LOCK(name)
#define HOLD(which) ((void)0)
#endif

#endif
