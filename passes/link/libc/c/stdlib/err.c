/* BSD's messages. Programs often have functions of these names, so each gives way to the program's. */
#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WEAK __attribute__((weak))

/* The first stack holds argc, argv, the environment and the auxiliary vector, in that order. */
extern unsigned long *__auxiliary_vector;

static const char *program_name(void) {
    unsigned long *word = __auxiliary_vector - 2, count = 0;
    while (*word)
        word--;
    while (*--word != count)
        count++;
    const char *path = count ? (const char *)word[1] : "", *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static void say(const char *reason, const char *format, va_list arguments) {
    fprintf(stderr, "%s: ", program_name());
    if (format)
        vfprintf(stderr, format, arguments);
    fprintf(stderr, "%s%s\n", format && reason ? ": " : "", reason ? reason : "");
}

#define SAY(reason) \
    va_list arguments; \
    va_start(arguments, format); \
    say(reason, format, arguments); \
    va_end(arguments);

WEAK void vwarn(const char *format, va_list arguments) { say(strerror(errno), format, arguments); }
WEAK void vwarnx(const char *format, va_list arguments) { say(NULL, format, arguments); }
WEAK void verr(int status, const char *format, va_list arguments) { say(strerror(errno), format, arguments), exit(status); }
WEAK void verrx(int status, const char *format, va_list arguments) { say(NULL, format, arguments), exit(status); }
WEAK void warn(const char *format, ...) { SAY(strerror(errno)) }
WEAK void warnx(const char *format, ...) { SAY(NULL) }
WEAK void err(int status, const char *format, ...) { SAY(strerror(errno)) exit(status); }
WEAK void errx(int status, const char *format, ...) { SAY(NULL) exit(status); }
