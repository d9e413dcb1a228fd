/* C17's threads, as other names for POSIX's. */
#include "thread.h"

#include <threads.h>

static int status(int error) {
    return !error ? thrd_success : error == EBUSY ? thrd_busy : error == ETIMEDOUT ? thrd_timedout : thrd_error;
}

void thrd_exit(int result) { __exit_thread((void *)(long)result); }
int thrd_detach(thrd_t thread) { return status(pthread_detach(thread)); }
thrd_t thrd_current(void) { return (thrd_t)__self; }
int thrd_equal(thrd_t first, thrd_t second) { return first == second; }
void thrd_yield(void) { RAW_CALL(SYS_sched_yield); }
void call_once(once_flag *flag, void (*function)(void)) { pthread_once(flag, function); }

int thrd_join(thrd_t thread, int *result) {
    void *wide;
    int error = pthread_join(thread, &wide);
    if (!error && result)
        *result = (int)(long)wide;
    return status(error);
}

int thrd_sleep(const struct timespec *duration, struct timespec *left) {
    int error = clock_nanosleep(CLOCK_MONOTONIC, 0, duration, left);
    return !error ? 0 : error == EINTR ? -1 : -2;
}

#define MUTEX(mutex) ((pthread_mutex_t *)(mutex))
#define CONDITION(condition) ((pthread_cond_t *)(condition))

int mtx_init(mtx_t *mutex, int type) {
    pthread_mutexattr_t attributes = {type & mtx_recursive ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_NORMAL, 0};
    return status(pthread_mutex_init(MUTEX(mutex), &attributes));
}

void mtx_destroy(mtx_t *mutex) { pthread_mutex_destroy(MUTEX(mutex)); }
int mtx_lock(mtx_t *mutex) { return status(pthread_mutex_lock(MUTEX(mutex))); }
int mtx_trylock(mtx_t *mutex) { return status(pthread_mutex_trylock(MUTEX(mutex))); }
int mtx_timedlock(mtx_t *mutex, const struct timespec *deadline) { return status(pthread_mutex_timedlock(MUTEX(mutex), deadline)); }
int mtx_unlock(mtx_t *mutex) { return status(pthread_mutex_unlock(MUTEX(mutex))); }

int cnd_init(cnd_t *condition) { return status(pthread_cond_init(CONDITION(condition), NULL)); }
void cnd_destroy(cnd_t *condition) { pthread_cond_destroy(CONDITION(condition)); }
int cnd_wait(cnd_t *condition, mtx_t *mutex) { return cnd_timedwait(condition, mutex, NULL); }
int cnd_signal(cnd_t *condition) { return status(pthread_cond_signal(CONDITION(condition))); }
int cnd_broadcast(cnd_t *condition) { return status(pthread_cond_broadcast(CONDITION(condition))); }

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *deadline) {
    return status(pthread_cond_timedwait(CONDITION(condition), MUTEX(mutex), deadline));
}

int tss_create(tss_t *key, tss_dtor_t destructor) { return status(pthread_key_create(key, destructor)); }
void tss_delete(tss_t key) { pthread_key_delete(key); }
void *tss_get(tss_t key) { return pthread_getspecific(key); }
int tss_set(tss_t key, void *value) { return status(pthread_setspecific(key, value)); }
