/* Formatted output to new memory, and to a file descriptor. */
#include "stream.h"

#include <stdlib.h>

int vasprintf(char **text, const char *format, va_list arguments) {
    /* Formatting works on a copy of the arguments, so it can be done twice. */
    int length = vsnprintf(NULL, 0, format, arguments);
    if (length < 0 || !(*text = malloc(length + 1UL)))
        return -1;
    return vsnprintf(*text, length + 1UL, format, arguments);
}

int vdprintf(int descriptor, const char *format, va_list arguments) {
    unsigned char buffer[1024];
    FILE stream = {.buffer = buffer, .size = sizeof buffer, .flags = WRITABLE | UNBUFFERED, .descriptor = descriptor, .device = &__file_device};
    return vfprintf(&stream, format, arguments);
}

int asprintf(char **text, const char *format, ...) { WITH_ARGUMENTS(vasprintf(text, format, arguments)) }
int dprintf(int descriptor, const char *format, ...) { WITH_ARGUMENTS(vdprintf(descriptor, format, arguments)) }
