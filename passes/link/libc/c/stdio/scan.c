/* Formatted input (C17 7.21.6.2). A number's characters are gathered for as long as they can start
   one, and `strtol` or `strtod` converts them. */
#include "stream.h"

#include "../stdlib/digits.h"
#include "sizes.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

struct scanner {
    FILE *stream;
    size_t taken;
    /* How many more characters the current field may take. */
    size_t width;
    /* Whether it is only skipped. Any other is stored, even through a pointer that is null. */
    int is_ignored;
    /* The characters of the field so far, in `small` until they outgrow it. */
    char *text;
    size_t length, capacity;
    char small[128];
};

static int peek(struct scanner *scanner) {
    FILE *stream = scanner->stream;
    if (scanner->width == 0)
        return EOF;
    if (stream->read_next == stream->read_end) {
        if (__refill(stream) == EOF)
            return EOF;
        stream->read_next--;
    }
    return *stream->read_next;
}

/* Takes the character that `peek` has shown. */
static int skip(struct scanner *scanner) {
    scanner->taken++;
    scanner->width--;
    return *scanner->stream->read_next++;
}

/* The same, and adds it to the field. Without memory for it, the field ends. */
static int keep(struct scanner *scanner) {
    if (scanner->length + 2 > scanner->capacity) {
        char *larger = malloc(2 * scanner->capacity);
        if (!larger)
            return scanner->width = 0;
        memcpy(larger, scanner->text, scanner->length);
        if (scanner->text != scanner->small)
            free(scanner->text);
        scanner->text = larger;
        scanner->capacity *= 2;
    }
    scanner->text[scanner->length++] = skip(scanner);
    scanner->text[scanner->length] = 0;
    return 1;
}

static int keep_letter(struct scanner *scanner, char lower) { return (peek(scanner) | 32) == lower && keep(scanner); }
static int keep_sign(struct scanner *scanner) { return (peek(scanner) == '+' || peek(scanner) == '-') && keep(scanner); }
static int keep_exactly(struct scanner *scanner, char wanted) { return peek(scanner) == wanted && keep(scanner); }

static int keep_word(struct scanner *scanner, const char *word) {
    while (*word && keep_letter(scanner, *word))
        word++;
    return !*word;
}

static int keep_digits(struct scanner *scanner, int base) {
    int has_any = 0;
    while (digit_value(peek(scanner)) < base)
        has_any |= keep(scanner);
    return has_any;
}

static void skip_space(struct scanner *scanner) {
    for (scanner->width = -1; is_space(peek(scanner));)
        skip(scanner);
}

static int scan_integer(struct scanner *scanner, char conversion, enum size size, void *target) {
    int base = conversion == 'i' ? 0 : conversion == 'o' ? 8 : conversion == 'd' || conversion == 'u' ? 10 : 16;
    /* This is how `printf` writes a null pointer. */
    if (conversion == 'p' && keep_exactly(scanner, '(')) {
        if (!keep_word(scanner, "nil)"))
            return 0;
        return scanner->is_ignored || (*(void **)target = NULL, 1);
    }
    keep_sign(scanner);
    int has_zero = keep_exactly(scanner, '0');
    if (has_zero && (base == 0 || base == 16) && keep_letter(scanner, 'x'))
        base = 16;
    else if (base == 0)
        base = has_zero ? 8 : 10;
    if (!keep_digits(scanner, base) && !has_zero)
        return 0;
    int is_signed = conversion == 'd' || conversion == 'i';
    if (!scanner->is_ignored)
        store_integer(target, is_signed ? (unsigned long long)strtoll(scanner->text, NULL, base) : strtoull(scanner->text, NULL, base), size);
    return 1;
}

static int keep_float(struct scanner *scanner) {
    keep_sign(scanner);
    if (keep_letter(scanner, 'i'))
        return keep_word(scanner, "nf") && (!keep_letter(scanner, 'i') || keep_word(scanner, "nity"));
    if (keep_letter(scanner, 'n'))
        return keep_word(scanner, "an");
    int has_digits = keep_exactly(scanner, '0'), base = has_digits && keep_letter(scanner, 'x') ? 16 : 10;
    has_digits |= keep_digits(scanner, base);
    if (keep_exactly(scanner, '.'))
        has_digits |= keep_digits(scanner, base);
    if (has_digits && keep_letter(scanner, base == 16 ? 'p' : 'e')) {
        keep_sign(scanner);
        keep_digits(scanner, 10);
    }
    return has_digits;
}

static int scan_float(struct scanner *scanner, enum size size, void *target) {
    if (!keep_float(scanner))
        return 0;
    if (scanner->is_ignored)
        return 1;
    if (size == LONG_LONG)
        *(long double *)target = strtold(scanner->text, NULL);
    else if (size == LONG)
        *(double *)target = strtod(scanner->text, NULL);
    else
        *(float *)target = strtof(scanner->text, NULL);
    return 1;
}

/* Reads what follows the `[` of a set, and gives the rest of the format, or NULL if it has no end. */
static const char *parse_set(const char *format, char set[256]) {
    const unsigned char *next = (const unsigned char *)format;
    int is_inverted = *next == '^';
    next += is_inverted;
    memset(set, is_inverted, 256);
    do {
        if (!*next)
            return NULL;
        int is_range = next[1] == '-' && next[2] != ']' && next[2] >= next[0];
        memset(set + next[0], !is_inverted, is_range ? next[2] - next[0] + 1 : 1);
        next += is_range ? 3 : 1;
    } while (*next != ']');
    return (const char *)next + 1;
}

/* Gathers the characters of `%c`, `%s` or `%[`, and stores them as bytes or as wide characters. */
static int scan_text(struct scanner *scanner, char conversion, const char *set, int is_wide, int allocates, void *target) {
    for (int next; (next = peek(scanner)) != EOF && (conversion == 'c' || (conversion == 's' ? !is_space(next) : set[next]));) {
        keep(scanner);
        /* The width of a wide field counts characters, which in UTF-8 have more than one byte. */
        if (is_wide && MB_CUR_MAX > 1 && next >= 0xc0)
            scanner->width += scanner->width < (size_t)-4 ? 1 + (next >= 0xe0) + (next >= 0xf0) : 0;
    }
    size_t count = scanner->length + (conversion != 'c');
    if (scanner->length == 0 || scanner->is_ignored)
        return scanner->length > 0;
    if (allocates && !(target = *(void **)target = malloc(count * (is_wide ? sizeof(wchar_t) : 1))))
        return 0;
    if (!is_wide)
        return memcpy(target, scanner->text, count), 1;
    mbstate_t state = {0};
    wchar_t *wide = target;
    for (size_t done = 0, size; done < count; done += size ? size : 1)
        if ((size = mbrtowc(wide++, scanner->text + done, count - done, &state)) > count)
            return 0;
    return 1;
}

static size_t parse_number(const char **format) {
    size_t number = 0;
    for (; digit_value(**format) < 10; ++*format)
        number = number * 10 + digit_value(**format);
    return number;
}

/* Every argument is a pointer, so one can be reached by its number alone. */
static void *numbered_argument(va_list *all, size_t number) {
    va_list arguments;
    va_copy(arguments, *all);
    void *target = NULL;
    while (number--)
        target = va_arg(arguments, void *);
    va_end(arguments);
    return target;
}

static int scan(struct scanner *scanner, const char *format, va_list *arguments) {
    int assigned = 0;
    while (*format) {
        scanner->width = -1;
        if (is_space(*format)) {
            skip_space(scanner);
            format++;
            continue;
        }
        if (*format != '%' || format[1] == '%') {
            if (*format == '%')
                skip_space(scanner), format++;
            if (peek(scanner) != (unsigned char)*format++)
                return peek(scanner) == EOF && assigned == 0 ? EOF : assigned;
            skip(scanner);
            continue;
        }

        /* specification = "%" (number "$")? flags width "m"? size conversion */
        const char *start = ++format;
        size_t number = parse_number(&format);
        if (*format++ != '$')
            number = 0, format = start;
        /* The other flags ask for separators and digits that these locales do not have. */
        for (scanner->is_ignored = 0; *format == '*' || *format == '\'' || *format == 'I'; format++)
            scanner->is_ignored |= *format == '*';
        size_t width = parse_number(&format);
        int allocates = *format == 'm';
        enum size size;
        format = parse_size(format + allocates, &size);
        char conversion = *format++, set[256];
        if (!conversion || (conversion == '[' && !(format = parse_set(format, set))))
            break;
        if (conversion == 'C' || conversion == 'S')
            conversion |= 32, size = LONG;
        void *target = scanner->is_ignored ? NULL : number ? numbered_argument(arguments, number) : va_arg(*arguments, void *);
        if (conversion == 'n') {
            if (!scanner->is_ignored)
                store_integer(target, scanner->taken, size);
            continue;
        }
        if (conversion != 'c' && conversion != '[')
            skip_space(scanner);
        scanner->width = width ? width : conversion == 'c' ? 1 : (size_t)-1;
        scanner->length = 0;
        if (peek(scanner) == EOF)
            return assigned ? assigned : EOF;
        int matches = strchr("diuoxXp", conversion) ? scan_integer(scanner, conversion, conversion == 'p' ? LONG : size, target)
            : strchr("cs[", conversion) ? scan_text(scanner, conversion, set, size == LONG, allocates, target)
            : strchr("aefg", conversion | 32) && scan_float(scanner, size, target);
        if (!matches)
            break;
        assigned += !scanner->is_ignored;
    }
    return assigned;
}

int vfscanf(FILE *stream, const char *format, va_list all) {
    HOLD(stream->lock);
    struct scanner scanner;
    scanner.stream = stream;
    scanner.taken = 0;
    scanner.text = scanner.small;
    scanner.capacity = sizeof scanner.small;
    va_list arguments;
    va_copy(arguments, all);
    int result = scan(&scanner, format, &arguments);
    va_end(arguments);
    if (scanner.text != scanner.small)
        free(scanner.text);
    return result;
}

/* A string is read in pieces, since measuring a long one for every short field would be quadratic. */
struct string_stream {
    FILE stream;
    const char *next;
};

static ssize_t read_string(FILE *stream, void *bytes, size_t count) {
    struct string_stream *string = (struct string_stream *)stream;
    const char *end = memchr(string->next, 0, count);
    count = end ? (size_t)(end - string->next) : count;
    memcpy(bytes, string->next, count);
    string->next += count;
    return count;
}

int vsscanf(const char *text, const char *format, va_list arguments) {
    static const struct device device = {.read = read_string};
    unsigned char buffer[128];
    struct string_stream string = {{.buffer = buffer, .size = sizeof buffer, .flags = READABLE, .device = &device}, text};
    return vfscanf(&string.stream, format, arguments);
}

int vscanf(const char *format, va_list arguments) { return vfscanf(stdin, format, arguments); }
int scanf(const char *format, ...) { WITH_ARGUMENTS(vfscanf(stdin, format, arguments)) }
int fscanf(FILE *stream, const char *format, ...) { WITH_ARGUMENTS(vfscanf(stream, format, arguments)) }
int sscanf(const char *text, const char *format, ...) { WITH_ARGUMENTS(vsscanf(text, format, arguments)) }
