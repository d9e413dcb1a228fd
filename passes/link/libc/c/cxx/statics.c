/* What C++ code calls to construct and destroy its static objects (Itanium C++ ABI, 3.3). */
#include "../threads/lock.h"

#include <stdlib.h>

/* The first byte of a guard says that its object is ready, and the second that it is being made.
   One thread at a time makes such objects, so finding that byte set means that the constructor
   needs its own object. */
STATIC_LOCK(lock)

int __cxa_guard_acquire(char *guard) {
    HOLD(lock);
    if (guard[0])
        return 0;
    if (guard[1])
        abort();
#ifdef __THREADS__
    __take(&lock);
#endif
    return guard[1] = 1;
}

void __cxa_guard_release(char *guard) {
    __atomic_store_n(guard, 1, __ATOMIC_RELEASE);
#ifdef __THREADS__
    __give(&lock);
#endif
}

void __cxa_pure_virtual(void) { abort(); }
void __cxa_deleted_virtual(void) { abort(); }

static struct destructor {
    void (*function)(void *);
    void *object;
    struct destructor *earlier;
} *latest;

static void destroy_latest(void) {
    struct destructor destructor = *latest;
    free(latest);
    latest = destructor.earlier;
    destructor.function(destructor.object);
}

/* Each object takes a turn of its own among the handlers of `atexit`, which keeps the two in order. */
int __cxa_atexit(void (*function)(void *), void *object, void *library) {
    HOLD(lock);
    struct destructor *destructor = malloc(sizeof *destructor);
    if (!destructor || atexit(destroy_latest)) {
        free(destructor);
        return -1;
    }
    *destructor = (struct destructor){function, object, latest};
    latest = destructor;
    return 0;
}
