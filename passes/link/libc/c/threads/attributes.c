/* The settings with which threads and locks are made. */
#include "thread.h"

enum { GUARD = 64 << 10 };

#define LIFE(kind, ...) \
    int kind##_init(kind##_t *attributes) { return *attributes = (kind##_t){__VA_ARGS__}, 0; } \
    int kind##_destroy(kind##_t *attributes) { return (void)attributes, 0; }

#define SETTING(kind, name, Type, field, is_valid) \
    int kind##_get##name(const kind##_t *attributes, Type *value) { return *value = attributes->field, 0; } \
    int kind##_set##name(kind##_t *attributes, Type value) { return is_valid ? (attributes->field = value, 0) : EINVAL; }

#define SHARING(kind) SETTING(kind, pshared, int, __sharing, value == PTHREAD_PROCESS_PRIVATE || value == PTHREAD_PROCESS_SHARED)

LIFE(pthread_attr, .__guard_size = GUARD)
SETTING(pthread_attr, detachstate, int, __detach_state, value == PTHREAD_CREATE_JOINABLE || value == PTHREAD_CREATE_DETACHED)
SETTING(pthread_attr, guardsize, size_t, __guard_size, 1)
LIFE(pthread_mutexattr, PTHREAD_MUTEX_DEFAULT, 0)
SETTING(pthread_mutexattr, type, int, __type, value >= PTHREAD_MUTEX_NORMAL && value <= PTHREAD_MUTEX_ERRORCHECK)
SHARING(pthread_mutexattr)
LIFE(pthread_condattr, CLOCK_REALTIME, 0)
SETTING(pthread_condattr, clock, int, __clock, value == CLOCK_REALTIME || value == CLOCK_MONOTONIC)
SHARING(pthread_condattr)
LIFE(pthread_rwlockattr, 0)
SHARING(pthread_rwlockattr)
LIFE(pthread_barrierattr, 0)
SHARING(pthread_barrierattr)

/* A size of 0 leaves the choice to `pthread_create`. */
int pthread_attr_getstacksize(const pthread_attr_t *attributes, size_t *size) {
    return *size = attributes->__stack_size ? attributes->__stack_size : 8 << 20, 0;
}

int pthread_attr_setstacksize(pthread_attr_t *attributes, size_t size) {
    return size < PTHREAD_STACK_MIN ? EINVAL : (attributes->__stack_size = size, 0);
}

int pthread_attr_getstack(const pthread_attr_t *attributes, void **stack, size_t *size) {
    return *stack = attributes->__stack, pthread_attr_getstacksize(attributes, size);
}

int pthread_attr_setstack(pthread_attr_t *attributes, void *stack, size_t size) {
    return pthread_attr_setstacksize(attributes, size) ? EINVAL : (attributes->__stack = stack, 0);
}

int pthread_attr_getscope(const pthread_attr_t *attributes, int *scope) { return (void)attributes, *scope = PTHREAD_SCOPE_SYSTEM, 0; }
int pthread_attr_setscope(pthread_attr_t *attributes, int scope) { return (void)attributes, scope == PTHREAD_SCOPE_SYSTEM ? 0 : ENOTSUP; }
