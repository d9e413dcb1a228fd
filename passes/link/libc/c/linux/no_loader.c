/* No loader stays with a running program, so it cannot load code, and is told so if it asks. */
#include <dlfcn.h>
#include <stddef.h>

static char *pending_error;

static void *refuse(void) {
    pending_error = "the embedded C library cannot load shared objects while a program runs";
    return NULL;
}

void *dlopen(const char *path, int flags) { return (void)path, (void)flags, refuse(); }
void *dlsym(void *library, const char *name) { return (void)library, (void)name, refuse(); }
int dlclose(void *library) { return (void)library, refuse(), -1; }

char *dlerror(void) {
    char *error = pending_error;
    pending_error = NULL;
    return error;
}
