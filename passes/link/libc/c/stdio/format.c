/* Formatted output (C17 7.21.6.1), with POSIX's numbered arguments. */
#include "format.h"

#include "sizes.h"

#include <errno.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>

/* Only a program that can change its locale has this; for the others all characters are ASCII. */
extern int __encode_wide(char *bytes, wchar_t character) __attribute__((weak));

enum type { NOTHING, INT_TYPE, LONG_TYPE, LONG_LONG_TYPE, POINTER_TYPE, DOUBLE_TYPE, LONG_DOUBLE_TYPE };

enum { MAX_NUMBERED = 64 };

union argument {
    unsigned long long integer;
    void *pointer;
    double real;
    long double long_real;
};

struct specification {
    enum size size;
    /* The numbers of the arguments: 0 for the next one, and -1 where none is taken. */
    int value_argument, width_argument, precision_argument;
};

static size_t count_characters(const struct field *field, const char *text, size_t length) {
    size_t count = length;
    while (field->is_wide && length--)
        count -= (text[length] & 0xc0) == 0x80;
    return count;
}

void __emit(struct field *field, const char *text, size_t length) {
    if (length == 0)
        return;
    field->has_failed |= __put(field->stream, text, length) != length;
    field->count += field->is_wide ? count_characters(field, text, length) : length;
}

void __emit_repeated(struct field *field, char character, long count) {
    char run[32];
    if (count > 0)
        memset(run, character, sizeof run);
    for (; count > 0 && !field->has_failed; count -= sizeof run)
        __emit(field, run, count < (long)sizeof run ? (size_t)count : sizeof run);
}

void __begin_field(struct field *field, const char *prefix, size_t length) {
    size_t prefix_length = *prefix ? strlen(prefix) : 0;
    field->width = (size_t)field->width > length + prefix_length ? field->width - length - prefix_length : 0;
    if (field->width && !(field->flags & (LEFT_ALIGNED | ZERO_PADDED)))
        __emit_repeated(field, ' ', field->width);
    if (prefix_length)
        __emit(field, prefix, prefix_length);
    if ((field->flags & (LEFT_ALIGNED | ZERO_PADDED)) == ZERO_PADDED)
        __emit_repeated(field, '0', field->width);
}

void __end_field(struct field *field) {
    if (field->flags & LEFT_ALIGNED)
        __emit_repeated(field, ' ', field->width);
}

static void format_text(struct field *field, const char *text, size_t length) {
    field->flags &= ~ZERO_PADDED;
    __begin_field(field, "", count_characters(field, text, length));
    __emit(field, text, length);
    __end_field(field);
}

static void format_string(struct field *field, const char *text) {
    size_t length = 0;
    if (!text)
        text = (unsigned)field->precision >= 6 ? "(null)" : "";
    if (field->precision < 0) {
        length = strlen(text);
    } else {
        for (int taken = 0; taken < field->precision && text[length]; taken++)
            for (length++; field->is_wide && (text[length] & 0xc0) == 0x80;)
                length++;
    }
    format_text(field, text, length);
}

static int encode_wide(char *bytes, wchar_t character) {
    if (__encode_wide)
        return __encode_wide(bytes, character);
    *bytes = character;
    return (unsigned)character < 128 ? 1 : (errno = EILSEQ, -1);
}

/* Writes `count` wide characters, or if that is -1 those before a null. */
static void format_wide(struct field *field, const wchar_t *text, size_t count) {
    char bytes[8];
    size_t length = 0, taken = 0, limit = field->precision < 0 ? (size_t)-1 : (size_t)field->precision;
    for (; length < limit && taken < count && (text[taken] || count == 1); taken++) {
        int size = encode_wide(bytes, text[taken]);
        if (size < 0) {
            field->has_failed = 1;
            return;
        }
        if (length + count_characters(field, bytes, size) > limit)
            break;
        length += count_characters(field, bytes, size);
    }
    field->flags &= ~ZERO_PADDED;
    __begin_field(field, "", length);
    for (size_t index = 0; index < taken; index++)
        __emit(field, bytes, encode_wide(bytes, text[index]));
    __end_field(field);
}

static void format_integer(struct field *field, unsigned long long value, enum size size) {
    char digits[64], *end = digits + sizeof digits, *first = end, conversion = field->conversion;
    const char *prefix = "";
    int unused_bits = size == CHAR ? 56 : size == SHORT ? 48 : size == PLAIN ? 32 : size == LONG ? 64 - 8 * sizeof(long) : 0;
    if (conversion == 'd' || conversion == 'i') {
        long long number = (long long)(value << unused_bits) >> unused_bits;
        value = number < 0 ? -(unsigned long long)number : (unsigned long long)number;
        prefix = number < 0 ? "-" : field->flags & SIGNED ? "+" : field->flags & SPACED ? " " : "";
    } else {
        value = value << unused_bits >> unused_bits;
    }

    int bits = (conversion | 32) == 'x' ? 4 : conversion == 'o' ? 3 : (conversion | 32) == 'b' ? 1 : 0;
    if (bits) {
        const char *letters = conversion == 'X' ? "0123456789ABCDEF" : "0123456789abcdef";
        if (value && field->flags & ALTERNATIVE && bits != 3)
            prefix = conversion == 'x' ? "0x" : conversion == 'X' ? "0X" : conversion == 'b' ? "0b" : "0B";
        for (; value; value >>= bits)
            *--first = letters[value & ((1 << bits) - 1)];
    } else {
        /* Dividing a single register is much cheaper on 32-bit targets. */
        for (; value > ULONG_MAX; value /= 10)
            *--first = '0' + value % 10;
        for (unsigned long rest = value; rest; rest /= 10)
            *--first = '0' + rest % 10;
    }
    long zeros = (field->precision < 0 ? 1 : field->precision) - (end - first);
    if (zeros <= 0)
        zeros = conversion == 'o' && field->flags & ALTERNATIVE;
    if (field->precision >= 0)
        field->flags &= ~ZERO_PADDED;
    __begin_field(field, prefix, zeros + (end - first));
    if (zeros)
        __emit_repeated(field, '0', zeros);
    __emit(field, first, end - first);
    __end_field(field);
}

static int parse_number(const char **cursor) {
    int value = 0;
    for (; (unsigned)(**cursor - '0') < 10; ++*cursor)
        value = value <= (INT_MAX - 9) / 10 ? value * 10 + (**cursor - '0') : INT_MAX;
    return value;
}

/* Takes `n$` if it is next, and gives n or 0. */
static int parse_argument_number(const char **cursor) {
    const char *after = *cursor;
    int number = parse_number(&after);
    if (number == 0 || *after != '$')
        return 0;
    *cursor = after + 1;
    return number;
}

/* specification = (number "$")? flags width ("." precision)? size conversion */
static const char *parse(const char *next, struct field *field, struct specification *specification) {
    *specification = (struct specification){PLAIN, 0, -1, -1};
    field->flags = field->width = 0;
    field->precision = -1;
    /* Everything before the size is a digit or a sign of punctuation, but for one flag. */
    if (*next < 'A' || *next == 'I') {
        specification->value_argument = parse_argument_number(&next);
        for (;; next++) {
            int flag = *next == '-' ? LEFT_ALIGNED : *next == '0' ? ZERO_PADDED : *next == '+' ? SIGNED
                : *next == ' ' ? SPACED : *next == '#' ? ALTERNATIVE : 0;
            /* `'` and `I` ask for separators and digits that these locales do not have. */
            if (!flag && *next != '\'' && *next != 'I')
                break;
            field->flags |= flag;
        }
        if (*next == '*')
            next++, specification->width_argument = parse_argument_number(&next);
        else
            field->width = parse_number(&next);
        if (*next == '.' && next[1] == '*')
            next += 2, specification->precision_argument = parse_argument_number(&next);
        else if (*next == '.')
            next++, field->precision = parse_number(&next);
    }
    next = parse_size(next, &specification->size);
    field->conversion = *next;
    if (*next == 'C' || *next == 'S')
        field->conversion |= 32, specification->size = LONG;
    return *next ? next + 1 : next;
}

static enum type type_of(char conversion, enum size size) {
    switch (conversion) {
    case 'd': case 'i': case 'u': case 'o': case 'x': case 'X': case 'b': case 'B':
        return size == LONG_LONG ? LONG_LONG_TYPE : size == LONG ? LONG_TYPE : INT_TYPE;
    case 'c':
        return INT_TYPE;
    case 's': case 'p': case 'n':
        return POINTER_TYPE;
    case 'f': case 'F': case 'e': case 'E': case 'g': case 'G': case 'a': case 'A':
        return size == LONG_LONG ? LONG_DOUBLE_TYPE : DOUBLE_TYPE;
    default:
        return NOTHING;
    }
}

static void take_next(va_list *arguments, enum type type, union argument *value) {
    switch (type) {
    case INT_TYPE: value->integer = va_arg(*arguments, int); break;
    case LONG_TYPE: value->integer = va_arg(*arguments, long); break;
    case LONG_LONG_TYPE: value->integer = va_arg(*arguments, long long); break;
    case POINTER_TYPE: value->pointer = va_arg(*arguments, void *); break;
    case DOUBLE_TYPE: value->real = va_arg(*arguments, double); break;
    case LONG_DOUBLE_TYPE: value->long_real = va_arg(*arguments, long double); break;
    case NOTHING: break;
    }
}

/* To reach a numbered argument, the types of all before it must be known, from the whole format. */
static void take_numbered(const char *format, va_list *all, int number, union argument *value) {
    unsigned char types[MAX_NUMBERED + 1] = {0};
    struct field field;
    struct specification used;
    while ((format = strchr(format, '%'))) {
        format = parse(format + 1, &field, &used);
        if (used.value_argument <= MAX_NUMBERED)
            types[used.value_argument] = type_of(field.conversion, used.size);
    }
    va_list arguments;
    va_copy(arguments, *all);
    /* What no conversion prints is a width or a precision. */
    for (int index = 1; index <= number; index++)
        take_next(&arguments, types[index] ? types[index] : INT_TYPE, value);
    va_end(arguments);
}

static void take(struct field *field, const char *format, va_list *arguments, int number, enum type type, union argument *value) {
    if (number == 0)
        take_next(arguments, type, value);
    else if (number <= MAX_NUMBERED)
        take_numbered(format, arguments, number, value);
    else
        field->has_failed = 1, value->integer = 0, errno = EINVAL;
}

static void convert(struct field *field, enum size size, enum type type, union argument *value) {
    switch (field->conversion) {
    case 's':
        if (size == LONG && value->pointer)
            format_wide(field, value->pointer, -1);
        else
            format_string(field, value->pointer);
        break;
    case 'c':
        field->precision = -1;
        if (size == LONG)
            format_wide(field, &(wchar_t){value->integer}, 1);
        else
            format_text(field, &(char){value->integer}, 1);
        break;
    case 'p':
        field->conversion = 'x';
        field->flags |= ALTERNATIVE;
        if (value->pointer)
            format_integer(field, (uintptr_t)value->pointer, LONG);
        else
            format_text(field, "(nil)", 5);
        break;
    case 'n':
        store_integer(value->pointer, field->count, size);
        break;
    default:
        if (type >= DOUBLE_TYPE)
            __format_float(field, value, type == LONG_DOUBLE_TYPE);
        else
            format_integer(field, value->integer, size);
    }
}

int __format(FILE *stream, const char *format, va_list all, int is_wide) {
    HOLD(stream->lock);
    struct field field = {.stream = stream, .is_wide = is_wide};
    va_list arguments;
    va_copy(arguments, all);
    for (const char *next = format; *next && !field.has_failed;) {
        const char *start = next;
        while (*next && *next != '%')
            next++;
        if (next != start) {
            __emit(&field, start, next - start);
            continue;
        }
        struct specification specification;
        union argument value;
        next = parse(next + 1, &field, &specification);
        if (specification.width_argument >= 0) {
            take(&field, format, &arguments, specification.width_argument, INT_TYPE, &value);
            int width = value.integer;
            field.flags |= width < 0 ? LEFT_ALIGNED : 0;
            field.width = width == INT_MIN ? INT_MAX : width < 0 ? -width : width;
        }
        if (specification.precision_argument >= 0) {
            take(&field, format, &arguments, specification.precision_argument, INT_TYPE, &value);
            field.precision = (int)value.integer < 0 ? -1 : (int)value.integer;
        }
        enum type type = type_of(field.conversion, specification.size);
        if (field.conversion == 'm') {
            format_string(&field, strerror(errno));
            continue;
        }
        if (type == NOTHING) {
            /* What is not a conversion is written as it stands. */
            __emit(&field, start, field.conversion == '%' ? 1 : next - start);
            continue;
        }
        take(&field, format, &arguments, specification.value_argument, type, &value);
        if (!field.has_failed)
            convert(&field, specification.size, type, &value);
    }
    va_end(arguments);
    if (field.count > INT_MAX)
        errno = EOVERFLOW;
    return __end_output(stream) == EOF || field.has_failed || field.count > INT_MAX ? -1 : (int)field.count;
}

int vfprintf(FILE *stream, const char *format, va_list arguments) { return __format(stream, format, arguments, 0); }
int vprintf(const char *format, va_list arguments) { return __format(stdout, format, arguments, 0); }

int vsnprintf(char *text, size_t size, const char *format, va_list arguments) {
    unsigned char nowhere, *start = size ? (unsigned char *)text : &nowhere;
    size_t room = size ? size - 1 : 0, most = UINTPTR_MAX - (uintptr_t)start;
    FILE string = {.write_next = start, .write_end = start + (room < most ? room : most)};
    int count = __format(&string, format, arguments, 0);
    *string.write_next = 0;
    return count;
}

int vsprintf(char *text, const char *format, va_list arguments) { return vsnprintf(text, INT_MAX, format, arguments); }

int printf(const char *format, ...) { WITH_ARGUMENTS(__format(stdout, format, arguments, 0)) }
int fprintf(FILE *stream, const char *format, ...) { WITH_ARGUMENTS(__format(stream, format, arguments, 0)) }
int sprintf(char *text, const char *format, ...) { WITH_ARGUMENTS(vsnprintf(text, INT_MAX, format, arguments)) }
int snprintf(char *text, size_t size, const char *format, ...) { WITH_ARGUMENTS(vsnprintf(text, size, format, arguments)) }
