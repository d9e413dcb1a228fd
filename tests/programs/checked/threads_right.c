/* Threads that share data in every right way. */
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 3000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_barrier_t barrier;
static sem_t turn, finished;
static atomic_flag spin = ATOMIC_FLAG_INIT;
static atomic_int tally, published;
static _Thread_local int own;
static int by_mutex, by_semaphore, by_spin, by_writers, table[9], message, ends[2];
static char bytes[THREADS];
static struct job { struct job *next; char padded; long number; } *jobs;
static FILE *log_file;

static void fill_table(void) { table[8] = 8; }
static int first(int wanted, int ignored) { return wanted; }

static void *work(void *argument) {
    int self = *(int *)argument, never;
    pthread_once(&once, fill_table);
    for (int round = 0; round < ROUNDS; round++) {
        char line[20];
        struct job *job = malloc(sizeof *job);
        job->number = first(table[8], never), own++, errno = 0, bytes[self]++;
        sprintf(line, "%d", round);
        fprintf(log_file, "%s\n", line);
        pthread_mutex_lock(&mutex);
        by_mutex++, job->next = jobs, jobs = job;
        pthread_cond_signal(&changed);
        pthread_mutex_unlock(&mutex);
        sem_wait(&turn), by_semaphore++, sem_post(&turn);
        while (atomic_flag_test_and_set_explicit(&spin, memory_order_acquire))
            thrd_yield();
        by_spin++;
        atomic_flag_clear_explicit(&spin, memory_order_release);
        atomic_fetch_add_explicit(&tally, 1, memory_order_relaxed);
        round % 8 ? pthread_rwlock_rdlock(&shared) : pthread_rwlock_wrlock(&shared);
        assert(round % 8 ? by_writers > 0 : ++by_writers);
        pthread_rwlock_unlock(&shared);
    }
    for (int round = 0; round < 5; round++) {
        table[self] = round;
        pthread_barrier_wait(&barrier);
        assert(table[(self + 1) % THREADS] == round);
        pthread_barrier_wait(&barrier);
    }
    return strdup("result");
}

static int hand_over(void *unused) {
    message = 1;
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&published, 1, memory_order_relaxed);
    char *text = strdup("piped");
    return write(ends[1], &text, sizeof text);
}

/* Each gets the stacks of one that nobody has joined. */
static void *pass_by(void *unused) {
    char line[20];
    sprintf(line, "%d", own++);
    sem_post(&finished);
    sprintf(line, "%d", own++);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    int numbers[THREADS];
    log_file = tmpfile();
    sem_init(&turn, 0, 1), sem_init(&finished, 0, 0);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int index = 0; index < THREADS; index++) {
        numbers[index] = index;
        pthread_create(&threads[index], NULL, work, &numbers[index]);
    }
    for (int taken = 0; taken < THREADS * ROUNDS; taken++) {
        pthread_mutex_lock(&mutex);
        while (!jobs)
            pthread_cond_wait(&changed, &mutex);
        struct job *job = jobs, copy;
        jobs = job->next;
        pthread_mutex_unlock(&mutex);
        copy = *job;
        free(job);
        assert(copy.number == 8);
    }
    for (int index = 0; index < THREADS; index++) {
        void *result;
        pthread_join(threads[index], &result);
        assert(!strcmp(result, "result") && bytes[index] == (char)ROUNDS);
        free(result);
    }
    assert(by_mutex + by_semaphore + by_spin + tally == 4 * THREADS * ROUNDS);
    fclose(log_file);

    thrd_t thread;
    char *text;
    assert(pipe(ends) == 0 && thrd_create(&thread, hand_over, NULL) == thrd_success);
    while (!atomic_load_explicit(&published, memory_order_relaxed))
        thrd_yield();
    atomic_thread_fence(memory_order_acquire);
    assert(message == 1 && read(ends[0], &text, sizeof text) > 0 && !strcmp(text, "piped"));
    free(text);
    thrd_join(thread, NULL);

    for (int count = 0; count < 200; count++) {
        pthread_create(threads, NULL, pass_by, NULL);
        count % 2 ? pthread_join(*threads, NULL) : pthread_detach(*threads);
        sem_wait(&finished);
    }
    puts("done");
}
