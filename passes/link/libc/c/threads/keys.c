/* Values of which each thread has its own, under keys that are made as the program runs. */
#include "thread.h"

/* A generation is odd while its key is in use. */
static struct {
    unsigned generation;
    void (*destructor)(void *);
} keys[PTHREAD_KEYS_MAX];

int pthread_key_create(pthread_key_t *result, void (*destructor)(void *)) {
    for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; key++) {
        unsigned generation = LOAD(&keys[key].generation);
        if (generation % 2 == 0 && REPLACE(&keys[key].generation, generation, generation + 1)) {
            STORE(&keys[key].destructor, destructor);
            *result = key;
            return 0;
        }
    }
    return EAGAIN;
}

static int is_valid(pthread_key_t key) { return key < PTHREAD_KEYS_MAX && LOAD(&keys[key].generation) % 2; }

int pthread_key_delete(pthread_key_t key) { return is_valid(key) ? (ADD(&keys[key].generation, 1), 0) : EINVAL; }

void *pthread_getspecific(pthread_key_t key) {
    if (key >= PTHREAD_KEYS_MAX || __self->specific[key].generation != LOAD(&keys[key].generation))
        return NULL;
    return (void *)__self->specific[key].value;
}

int pthread_setspecific(pthread_key_t key, const void *value) {
    if (!is_valid(key))
        return EINVAL;
    __self->specific[key].generation = LOAD(&keys[key].generation);
    __self->specific[key].value = value;
    return 0;
}

/* A destructor may set a value again. */
void __destroy_specific(void) {
    for (int round = 0, has_run = 1; has_run && round < PTHREAD_DESTRUCTOR_ITERATIONS; round++) {
        has_run = 0;
        for (pthread_key_t key = 0; key < PTHREAD_KEYS_MAX; key++) {
            void *value = pthread_getspecific(key), (*destructor)(void *) = LOAD(&keys[key].destructor);
            if (value && destructor) {
                __self->specific[key].value = NULL;
                destructor(value);
                has_run = 1;
            }
        }
    }
}
