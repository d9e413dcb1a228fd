/* A member of its own, since the linker takes this name as the sign of a program with threads. */
#include "thread.h"

#include <threads.h>

/* Every target returns an `int` in the low half of where it returns a pointer. */
int thrd_create(thrd_t *thread, thrd_start_t start, void *argument) {
    return __create_thread(thread, NULL, (void *(*)(void *))(void (*)(void))start, argument) ? thrd_nomem : thrd_success;
}
