/* The functions that run when the program ends, last registered first. */
#include "../threads/lock.h"

#include <stdlib.h>

struct handler {
    void (*function)(void);
    struct handler *earlier;
};

static struct handler *at_exit, *at_quick;
STATIC_LOCK(lock)

static int add(struct handler **list, void (*function)(void)) {
    /* C17 7.22.4.2 promises room for 32 of each kind, even when no memory is left. */
    static struct handler reserved[64];
    static int used;
    HOLD(lock);
    struct handler *handler = used < 64 ? &reserved[used++] : malloc(sizeof *handler);
    if (!handler)
        return -1;
    *handler = (struct handler){function, *list};
    *list = handler;
    return 0;
}

/* A handler may register another, which then runs next. */
static void run(struct handler **list) {
    for (struct handler *handler; (handler = *list);) {
        *list = handler->earlier;
        handler->function();
    }
}

int atexit(void (*function)(void)) { return add(&at_exit, function); }
int at_quick_exit(void (*function)(void)) { return add(&at_quick, function); }
void __run_exit_handlers(void) { run(&at_exit); }

void quick_exit(int status) {
    run(&at_quick);
    _Exit(status);
}
