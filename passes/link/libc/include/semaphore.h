/* POSIX's unnamed semaphores. */
#ifndef _SEMAPHORE_H_
#define _SEMAPHORE_H_

#include <time.h>

typedef struct { int __word; } sem_t;

#define SEM_VALUE_MAX 0x7fffffff

int sem_init(sem_t *, int, unsigned);
int sem_destroy(sem_t *);
int sem_wait(sem_t *);
int sem_trywait(sem_t *);
int sem_timedwait(sem_t *, const struct timespec *);
int sem_post(sem_t *);
int sem_getvalue(sem_t *, int *);

#endif
