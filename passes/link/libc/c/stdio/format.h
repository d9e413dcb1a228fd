/* What the files of the `printf` family share. */
#ifndef FORMAT_H
#define FORMAT_H

#include "stream.h"

enum { LEFT_ALIGNED = 1, ZERO_PADDED = 2, SIGNED = 4, SPACED = 8, ALTERNATIVE = 16 };

/* One conversion specification, and the output that it goes to. */
struct field {
    FILE *stream;
    /* The number of characters written by the whole call. */
    size_t count;
    int has_failed;
    /* Whether widths and the count are in multibyte characters, for `wprintf`. */
    int is_wide;
    int flags, width;
    /* Negative if none is given. */
    int precision;
    char conversion;
};

int __format(FILE *stream, const char *format, va_list arguments, int is_wide);

void __emit(struct field *field, const char *text, size_t length);
void __emit_repeated(struct field *field, char character, long count);

/* A field is padding, a prefix such as a sign, and `length` more characters. These write what comes
   before those characters, and what comes after them. */
void __begin_field(struct field *field, const char *prefix, size_t length);
void __end_field(struct field *field);

/* Writes a double, or with `is_long` a long double. */
void __format_float(struct field *field, const void *number, int is_long);

#endif
