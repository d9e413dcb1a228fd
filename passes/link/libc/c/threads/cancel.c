/* Cancellation. The request comes with a signal, whose handler ends the thread if that is in a call
   that waits; otherwise the next such call does. */
#include "thread.h"

#include <signal.h>

void pthread_testcancel(void) {
    if (LOAD(&__self->is_cancelled) && __self->cancel_state == PTHREAD_CANCEL_ENABLE)
        __exit_thread(PTHREAD_CANCELED);
}

#ifdef __THREADS__
long __waiting_call(long number, long a, long b, long c, long d, long e, long f) {
    /* A handler may make such a call in the middle of another. */
    int was_waiting = EXCHANGE(&__self->is_waiting, 1);
    pthread_testcancel();
    long result = __system_call(number, a, b, c, d, e, f);
    STORE(&__self->is_waiting, was_waiting);
    return result;
}
#endif

static void cancel_if_possible(int signal) {
    (void)signal;
    if (LOAD(&__self->is_waiting) || __self->cancel_type == PTHREAD_CANCEL_ASYNCHRONOUS)
        pthread_testcancel();
}

int pthread_cancel(pthread_t thread) {
    signal(CANCEL_SIGNAL, cancel_if_possible);
    STORE(&((struct thread *)thread)->is_cancelled, 1);
    return pthread_kill(thread, CANCEL_SIGNAL);
}

static int choose(int *setting, int new, int *old) {
    if (new != 0 && new != 1)
        return EINVAL;
    if (old)
        *old = *setting;
    *setting = new;
    if (__self->cancel_type == PTHREAD_CANCEL_ASYNCHRONOUS)
        pthread_testcancel();
    return 0;
}

int pthread_setcancelstate(int state, int *old) { return choose(&__self->cancel_state, state, old); }
int pthread_setcanceltype(int type, int *old) { return choose(&__self->cancel_type, type, old); }
