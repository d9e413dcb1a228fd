/* Integers from text (C17 7.22.1.4). */
#include "digits.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>

/* Converts for a type whose greatest value is `limit`. */
static unsigned long long convert(const char *text, char **end, int base, unsigned long long limit, int is_signed) {
    const char *next = text;
    if (end)
        *end = (char *)text;
    if (base < 0 || base == 1 || base > 36) {
        errno = EINVAL;
        return 0;
    }
    while (is_space(*next))
        next++;
    int is_negative = *next == '-';
    next += is_negative || *next == '+';
    if ((base == 0 || base == 16) && next[0] == '0' && (next[1] | 32) == 'x' && digit_value(next[2]) < 16)
        next += 2, base = 16;
    else if (base == 0)
        base = *next == '0' ? 8 : 10;

    const char *first_digit = next;
    unsigned long long value = 0;
    int overflows = 0;
    for (int digit; (digit = digit_value(*next)) < base; next++) {
        /* Below 2^58, no digit of any base can overflow. */
        overflows |= value >> 58 && value > (ULLONG_MAX - digit) / base;
        value = value * base + digit;
    }
    if (end && next != first_digit)
        *end = (char *)next;
    limit += is_signed && is_negative;
    if (overflows || value > limit) {
        errno = ERANGE;
        return is_signed && is_negative ? -limit : limit;
    }
    return is_negative ? -value : value;
}

long strtol(const char *text, char **end, int base) { return convert(text, end, base, LONG_MAX, 1); }
long long strtoll(const char *text, char **end, int base) { return convert(text, end, base, LLONG_MAX, 1); }
intmax_t strtoimax(const char *text, char **end, int base) { return convert(text, end, base, INTMAX_MAX, 1); }
unsigned long strtoul(const char *text, char **end, int base) { return convert(text, end, base, ULONG_MAX, 0); }
unsigned long long strtoull(const char *text, char **end, int base) { return convert(text, end, base, ULLONG_MAX, 0); }
uintmax_t strtoumax(const char *text, char **end, int base) { return convert(text, end, base, UINTMAX_MAX, 0); }

int atoi(const char *text) { return strtol(text, NULL, 10); }
long atol(const char *text) { return strtol(text, NULL, 10); }
long long atoll(const char *text) { return strtoll(text, NULL, 10); }

/* Numbers are the same in every locale. */
long strtol_l(const char *text, char **end, int base, locale_t locale) { return (void)locale, strtol(text, end, base); }
long long strtoll_l(const char *text, char **end, int base, locale_t locale) { return (void)locale, strtoll(text, end, base); }
