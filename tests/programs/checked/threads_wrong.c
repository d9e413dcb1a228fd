/* The argument names a function. The lines with its name in a comment must be in the report. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static atomic_int ready;
static int total;
static char text[20];

static void both(void *(*one)(void *), void *(*other)(void *), void *argument) {
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, one, argument);
    pthread_create(&threads[1], NULL, other, argument);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void *count(void *unused) {
    puts("begun");
    total++; // counter
    puts("ended");
    return NULL;
}
static void counter(void) { both(count, count, NULL); }

static void *under_first(void *block) {
    pthread_mutex_lock(&first);
    *(long long *)block = 1; // two_locks
    pthread_mutex_unlock(&first);
    return NULL;
}
static void *under_second(void *block) {
    pthread_mutex_lock(&second);
    ((char *)block)[5] = 2; // two_locks
    pthread_mutex_unlock(&second);
    return NULL;
}
static void two_locks(void) { both(under_first, under_second, malloc(8)); }

static void *look(void *number) {
    return (void *)(long)*(int *)number; // loop_variable freed
}
static void loop_variable(void) {
    pthread_t threads[2];
    for (int index = 0; index < 2; index++) // loop_variable
        pthread_create(&threads[index], NULL, look, &index), usleep(1000);
}

static void freed(void) {
    pthread_t thread;
    int *block = calloc(1, sizeof *block);
    pthread_create(&thread, NULL, look, block);
    usleep(1000);
    free(block); // freed
}

static void *write_as_reader(void *unused) {
    pthread_rwlock_rdlock(&shared);
    total = 1; // readers
    pthread_rwlock_unlock(&shared);
    return NULL;
}
static void readers(void) { both(write_as_reader, write_as_reader, NULL); }

static void *publish(void *unused) {
    total = 1; // relaxed
    atomic_store_explicit(&ready, 1, memory_order_relaxed);
    return NULL;
}
static void *await(void *unused) {
    while (!atomic_load_explicit(&ready, memory_order_relaxed)) {}
    return (void *)(long)total; // relaxed
}
static void relaxed(void) { both(await, publish, NULL); }

static void *format(void *unused) {
    sprintf(text, "%d", 7); // in_library
    return NULL;
}
static void *measure(void *unused) {
    return (void *)strlen(text); // in_library
}
static void in_library(void) { both(format, measure, NULL); }

static void *forwards(void *unused) {
    pthread_mutex_lock(&first); // crossed
    pthread_barrier_wait(&barrier);
    pthread_mutex_lock(&second); // crossed
    return NULL;
}
static void *backwards(void *unused) {
    pthread_mutex_lock(&second); // crossed
    pthread_barrier_wait(&barrier);
    pthread_mutex_lock(&first); // crossed
    return NULL;
}
static void crossed(void) { pthread_barrier_init(&barrier, NULL, 2), both(forwards, backwards, NULL); }

static void *forget(void *unused) {
    pthread_mutex_lock(&first); // never_unlocked
    return NULL;
}
static void never_unlocked(void) { both(forget, forget, NULL); }

static void *overrun(void *array) {
    ((int *)array)[2] = 0; // lent
    return NULL;
}
static void lent(void) {
    int pair[2]; // lent
    both(overrun, overrun, pair);
}

int main(int count, char **words) {
#define CASE(name) if (!strcmp(words[1], #name)) name();
    CASE(counter) CASE(two_locks) CASE(loop_variable) CASE(freed) CASE(readers) CASE(relaxed)
    CASE(in_library) CASE(crossed) CASE(never_unlocked) CASE(lent)
}
