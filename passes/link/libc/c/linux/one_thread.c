/* POSIX threads when there is only one. */
#include "system_call.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum { ONLY_THREAD = 1 };

/* Few programs check the result, and one that went on without its thread would be silently wrong. */
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
    static const char message[] = "pthread_create: the embedded C library does not support threads\n";
    (void)thread, (void)attributes, (void)start, (void)argument;
    RAW_CALL(SYS_write, 2, message, sizeof message - 1);
    abort();
}

int pthread_join(pthread_t thread, void **result) { return (void)result, thread == ONLY_THREAD ? EDEADLK : ESRCH; }
pthread_t pthread_self(void) { return ONLY_THREAD; }
int pthread_equal(pthread_t first, pthread_t second) { return first == second; }

int pthread_once(pthread_once_t *has_run, void (*function)(void)) {
    if (!*has_run) {
        *has_run = 1;
        function();
    }
    return 0;
}

int pthread_mutexattr_init(pthread_mutexattr_t *attributes) { return pthread_mutexattr_settype(attributes, PTHREAD_MUTEX_DEFAULT); }
int pthread_mutexattr_settype(pthread_mutexattr_t *attributes, int type) { return attributes->__type = type, 0; }
int pthread_mutexattr_destroy(pthread_mutexattr_t *attributes) { return (void)attributes, 0; }

int pthread_mutex_init(pthread_mutex_t *mutex, const pthread_mutexattr_t *attributes) {
    *mutex = (pthread_mutex_t){attributes ? attributes->__type : PTHREAD_MUTEX_DEFAULT, 0};
    return 0;
}

int pthread_mutex_trylock(pthread_mutex_t *mutex) {
    if (mutex->__depth > 0 && mutex->__type != PTHREAD_MUTEX_RECURSIVE)
        return EBUSY;
    mutex->__depth++;
    return 0;
}

/* There is nobody to wait for. */
int pthread_mutex_lock(pthread_mutex_t *mutex) { return pthread_mutex_trylock(mutex) ? EDEADLK : 0; }
int pthread_mutex_unlock(pthread_mutex_t *mutex) { return mutex->__depth > 0 ? (mutex->__depth--, 0) : EPERM; }
int pthread_mutex_destroy(pthread_mutex_t *mutex) { return mutex->__depth > 0 ? EBUSY : 0; }

static struct {
    int is_taken;
    const void *value;
} keys[PTHREAD_KEYS_MAX];

/* A destructor runs when its thread ends, and the end of the program does not count. */
int pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
    (void)destructor;
    for (*key = 0; *key < PTHREAD_KEYS_MAX; ++*key) {
        if (!keys[*key].is_taken) {
            keys[*key].is_taken = 1;
            return pthread_setspecific(*key, NULL);
        }
    }
    return EAGAIN;
}

int pthread_key_delete(pthread_key_t key) { return keys[key].is_taken = 0; }
void *pthread_getspecific(pthread_key_t key) { return (void *)keys[key].value; }
int pthread_setspecific(pthread_key_t key, const void *value) { return keys[key].value = value, 0; }
