/* The environment: a list of `NAME=value` strings that ends with a null pointer. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

extern char **__environ;

/* The entry for a name, or the null pointer that ends the list. */
static char **find(const char *name, size_t length) {
    static char *empty[1];
    char **entry = __environ ? __environ : empty;
    while (*entry && (strncmp(*entry, name, length) != 0 || (*entry)[length] != '='))
        entry++;
    return entry;
}

char *getenv(const char *name) {
    size_t length = strlen(name);
    char *entry = *find(name, length);
    return entry ? entry + length + 1 : NULL;
}

static int is_valid(const char *name) {
    return name && *name && !strchr(name, '=') ? 1 : (errno = EINVAL, 0);
}

int unsetenv(const char *name) {
    if (!is_valid(name))
        return -1;
    for (char **entry; *(entry = find(name, strlen(name)));)
        for (; *entry; entry++)
            entry[0] = entry[1];
    return 0;
}

int putenv(char *assignment) {
    /* The first list is on the stack, and the program may install another. Only ours is freed. */
    static char **own_list;
    char *equals = strchr(assignment, '=');
    if (!equals)
        return unsetenv(assignment);
    char **entry = find(assignment, equals - assignment);
    if (!*entry) {
        size_t count = __environ ? entry - __environ : 0;
        char **list = calloc(count + 2, sizeof *list);
        if (!list)
            return -1;
        memcpy(list, __environ, count * sizeof *list);
        free(own_list);
        __environ = own_list = list;
        entry = list + count;
    }
    *entry = assignment;
    return 0;
}

int setenv(const char *name, const char *value, int overwrites) {
    if (!is_valid(name))
        return -1;
    size_t length = strlen(name);
    if (!overwrites && *find(name, length))
        return 0;
    /* Never freed, since the program may still hold what `getenv` gave it. */
    char *assignment = malloc(length + strlen(value) + 2);
    if (!assignment)
        return -1;
    memcpy(assignment, name, length);
    assignment[length] = '=';
    strcpy(assignment + length + 1, value);
    return putenv(assignment);
}
