/* Each kind of synchronisation. What this prints does not depend on the interleaving. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 2000 };

static void together(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (long index = 0; index < THREADS; index++)
        if (pthread_create(&threads[index], NULL, work, (void *)index))
            abort();
    for (long index = 0; index < THREADS; index++) {
        void *result;
        if (pthread_join(threads[index], &result) || result != (void *)index)
            abort();
    }
}

static struct timespec soon(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    time.tv_nsec += 2000000;
    time.tv_sec += time.tv_nsec / 1000000000, time.tv_nsec %= 1000000000;
    return time;
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static _Thread_local long own = 5;
static _Atomic long atomic;
static atomic_int destroyed;
static long total, onces;

static void destroy(void *value) { free(value), destroyed++; }
static void first(void) { sched_yield(), onces++, pthread_key_create(&key, destroy); }

static void *count(void *index) {
    pthread_once(&once, first);
    pthread_setspecific(key, malloc(8));
    errno = 100 + (long)index;
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&lock);
        total++;
        pthread_mutex_unlock(&lock);
        atomic += 2, own++;
    }
    if (own != 5 + ROUNDS || errno != 100 + (long)index)
        abort();
    pthread_exit(index);
}

static FILE *shared;

static void *allocate_and_print(void *index) {
    char *blocks[16] = {0};
    for (int round = 0; round < ROUNDS / 4; round++) {
        char **block = &blocks[round % 16], mark = 'a' + (long)index;
        if (*block && (*block)[0] != mark)
            abort();
        free(*block);
        *block = memset(malloc(1 + round * 7 % 1500), mark, 1 + round * 7 % 1500);
        fprintf(shared, "%c%c %s %c\n", mark, mark, "whole", mark);
    }
    for (int slot = 0; slot < 16; slot++)
        free(blocks[slot]);
    return index;
}

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long turn;

static void *in_order(void *index) {
    for (int round = 0; round < 50; round++) {
        pthread_mutex_lock(&lock);
        while (turn % THREADS != (long)index)
            pthread_cond_wait(&changed, &lock);
        turn++;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&lock);
    }
    return index;
}

static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static long left, right;
static atomic_int serial;

static void *in_step(void *index) {
    for (int round = 1; round <= 50; round++) {
        pthread_rwlock_wrlock(&table);
        left++, sched_yield(), right++;
        pthread_rwlock_unlock(&table);
        pthread_rwlock_rdlock(&table);
        if (left != right)
            abort();
        pthread_rwlock_unlock(&table);
        serial += pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD;
        if (left != round * THREADS)
            abort();
        pthread_barrier_wait(&barrier);
    }
    return index;
}

static sem_t posted;

static void *post(void *unused) { return sem_post(&posted), unused; }
static void unlock(void *mutex) { pthread_mutex_unlock(mutex), puts("cleaned up"); }

static void *wait_for_ever(void *unused) {
    pthread_mutex_lock(&lock);
    pthread_cleanup_push(unlock, &lock);
    sem_post(&posted);
    for (;;)
        pthread_cond_wait(&changed, &lock);
    pthread_cleanup_pop(0);
    return unused;
}

static void *await_signal(void *set) {
    int number = 0;
    sigwait(set, &number);
    return (void *)(long)number;
}

static void *make_child(void *unused) {
    int status = 0;
    if (fork() == 0)
        together(in_order), _exit(7);
    wait(&status);
    printf("child of a thread %d\n", WEXITSTATUS(status));
    return unused;
}

static mtx_t nested;

static int iso(void *amount) {
    mtx_lock(&nested), mtx_lock(&nested);
    total += *(int *)amount;
    mtx_unlock(&nested), mtx_unlock(&nested);
    return -*(int *)amount;
}

static void *last(void *unused) { return usleep(1000), puts("after main"), unused; }

int main(void) {
    together(count);
    printf("count %ld %ld, once %ld, destroyed %d, own %ld\n", total, atomic / 2, onces, destroyed, own);

    shared = tmpfile();
    together(allocate_and_print);
    rewind(shared);
    int whole = 0;
    for (char line[40]; fgets(line, sizeof line, shared);)
        whole += strlen(line) == 11 && line[0] == line[1] && line[0] == line[9];
    printf("whole lines %d\n", whole), fclose(shared);

    together(in_order);
    pthread_barrier_init(&barrier, NULL, THREADS);
    together(in_step);
    pthread_barrier_destroy(&barrier);
    printf("turns %ld, steps %ld, serial %d\n", turn, left, serial);

    pthread_t thread;
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    sem_init(&posted, 0, 0);
    int made = 0;
    for (int round = 0; round < 600; round++)
        made += pthread_create(&thread, &detached, post, NULL) == 0 && sem_wait(&posted) == 0;
    printf("detached %d\n", made);

    struct timespec deadline = soon();
    printf("sem %d", sem_timedwait(&posted, &deadline) < 0 && errno == ETIMEDOUT);
    pthread_mutex_lock(&lock), deadline = soon();
    printf(", condition %d", pthread_cond_timedwait(&changed, &lock, &deadline) == ETIMEDOUT);
    printf(", busy %d\n", pthread_mutex_trylock(&lock) == EBUSY);
    pthread_mutex_unlock(&lock);

    void *result;
    pthread_create(&thread, NULL, wait_for_ever, NULL);
    sem_wait(&posted);
    pthread_cancel(thread), pthread_join(thread, &result);
    printf("cancelled %d, free %d\n", result == PTHREAD_CANCELED, pthread_mutex_trylock(&lock));
    pthread_mutex_unlock(&lock);

    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    pthread_create(&thread, NULL, await_signal, &set);
    kill(getpid(), SIGUSR1), pthread_join(thread, &result);
    printf("signal %ld\n", (long)result), fflush(stdout);

    pthread_create(&thread, NULL, make_child, NULL), pthread_join(thread, NULL);

    thrd_t other;
    int amount = 3, answer = 0;
    mtx_init(&nested, mtx_plain | mtx_recursive);
    thrd_create(&other, iso, &amount), thrd_join(other, &answer);
    printf("iso %ld %d\n", total, answer);

    pthread_create(&thread, NULL, last, NULL);
    pthread_exit(NULL);
}
