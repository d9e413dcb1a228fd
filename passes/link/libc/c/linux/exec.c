/* Replacing the program of a process. */
#include "system_call.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char **__environ;

int execve(const char *path, char *const arguments[], char *const environment[]) { return CALL(SYS_execve, path, arguments, environment); }
int execv(const char *path, char *const arguments[]) { return CALL(SYS_execve, path, arguments, __environ); }

int execvpe(const char *name, char *const arguments[], char *const environment[]) {
    if (!*name || strchr(name, '/'))
        return CALL(SYS_execve, name, arguments, environment);
    const char *folder = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";
    long reason = -ENOENT;
    for (size_t length;; folder += length + 1) {
        char path[PATH_MAX];
        length = strcspn(folder, ":");
        if (length + strlen(name) + 2 <= sizeof path) {
            /* An empty name stands for the working directory. */
            memcpy(path, folder, length);
            path[length] = '/';
            strcpy(path + length + (length > 0), name);
            long error = RAW_CALL(SYS_execve, path, arguments, environment);
            if (error == -EACCES)
                reason = error;
            else if (error != -ENOENT && error != -ENOTDIR)
                return __checked(error);
        }
        if (!folder[length])
            return __checked(reason);
    }
}

int execvp(const char *name, char *const arguments[]) { return execvpe(name, arguments, __environ); }

enum { PLAIN, WITH_ENVIRONMENT, SEARCHING };

static int with_list(int kind, const char *path, const char *first, va_list rest) {
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, char *))
        count++;
    va_end(counted);
    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t index = 1; index < count; index++)
        arguments[index] = va_arg(rest, char *);
    char **environment = kind == WITH_ENVIRONMENT ? va_arg(rest, char **) : __environ;
    return kind == SEARCHING ? execvpe(path, arguments, environment) : CALL(SYS_execve, path, arguments, environment);
}

#define LISTING(name, kind) \
    int name(const char *path, const char *first, ...) { \
        va_list rest; \
        va_start(rest, first); \
        int result = with_list(kind, path, first, rest); \
        va_end(rest); \
        return result; \
    }

LISTING(execl, PLAIN)
LISTING(execle, WITH_ENVIRONMENT)
LISTING(execlp, SEARCHING)
