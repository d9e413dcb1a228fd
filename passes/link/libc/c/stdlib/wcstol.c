/* Numbers from wide strings. A number is ASCII, so the narrow functions do the work. */
#include <inttypes.h>
#include <stdlib.h>
#include <wchar.h>

/* A copy of the start of the text, up to where no number can go on. NULL if memory runs out. */
static char *narrow(const wchar_t *text) {
    size_t length = wcsspn(text, L" \t\n\v\f\r");
    while (text[length] > ' ' && text[length] < 127 && text[length] != ',')
        length++;
    char *copy = calloc(length + 1, 1);
    while (copy && length--)
        copy[length] = text[length];
    return copy;
}

#define CONVERT(Type, conversion) \
    char *copy = narrow(text), *after = copy; \
    Type value = copy ? conversion : 0; \
    if (end) \
        *end = (wchar_t *)text + (after - copy); \
    free(copy); \
    return value;

#define INTEGER(Type, name, narrow_name) \
    Type name(const wchar_t *text, wchar_t **end, int base) { CONVERT(Type, narrow_name(copy, &after, base)) }
#define FLOATING(Type, name, narrow_name) \
    Type name(const wchar_t *text, wchar_t **end) { CONVERT(Type, narrow_name(copy, &after)) }

INTEGER(long, wcstol, strtol)
INTEGER(long long, wcstoll, strtoll)
INTEGER(intmax_t, wcstoimax, strtoimax)
INTEGER(unsigned long, wcstoul, strtoul)
INTEGER(unsigned long long, wcstoull, strtoull)
INTEGER(uintmax_t, wcstoumax, strtoumax)
FLOATING(float, wcstof, strtof)
FLOATING(double, wcstod, strtod)
FLOATING(long double, wcstold, strtold)
