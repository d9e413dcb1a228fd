/* A member of its own, since the linker takes this name as the sign of a program with threads. */
#include "thread.h"

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument) {
    return __create_thread(thread, attributes, start, argument);
}
