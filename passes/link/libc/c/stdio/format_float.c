/* Floating-point numbers as text, with their true digits.

   A number is an integer times a power of two, so its decimal expansion ends. Dividing the whole
   part by 10^9 gives its digits nine at a time from the right, and multiplying the fraction by 10^9
   gives the others from the left. That stops one digit past what is to be shown, and the digits
   are rounded once. */
#include "format.h"

#include "../machine.h"
#include "../stdlib/big_number.h"

#include <string.h>

enum { BILLION = 1000000000, MOST_DIGITS = 11600 };

/* The value is significand * 2^exponent. */
struct binary {
    Big significand;
    int exponent, is_negative;
};

/* The value is 0.digits * 10^point. There are no zeros at either end, so zero has no digits. */
struct decimal {
    int count, point;
    char digits[MOST_DIGITS];
};

static void write_nine_digits(char *to, uint32_t value) {
    for (int index = 8; index >= 0; index--, value /= 10)
        to[index] = '0' + value % 10;
}

static void append(struct decimal *decimal, const char *digits, int count) {
    for (; decimal->count == 0 && count > 0 && *digits == '0'; digits++, count--)
        decimal->point--;
    memmove(decimal->digits + decimal->count, digits, count);
    decimal->count += count;
}

static void append_whole_part(struct decimal *decimal, Big *whole) {
    char *end = decimal->digits + MOST_DIGITS, *first = end;
    while (whole->length > 0)
        write_nine_digits(first -= 9, __big_divide(whole, BILLION));
    decimal->point = end - first;
    append(decimal, first, end - first);
}

/* Rounds to `wanted` significant digits, or if `is_fixed` to that many after the point. */
static void to_decimal(struct binary *number, struct decimal *decimal, long long wanted, int is_fixed) {
    /* The point is put between two limbs, with the fraction below it. */
    Big *fraction = &number->significand, whole;
    int limbs = number->exponent < 0 ? (31 - number->exponent) / 32 : 0;
    __big_shift_left(fraction, number->exponent + 32 * limbs);
    for (whole.length = 0; limbs + whole.length < fraction->length; whole.length++)
        whole.limbs[whole.length] = fraction->limbs[limbs + whole.length];
    fraction->length -= whole.length;
    __big_normalize(fraction);

    decimal->count = 0;
    append_whole_part(decimal, &whole);
    while (fraction->length > 0 && decimal->count <= wanted + (is_fixed ? decimal->point : 0)) {
        char digits[9];
        __big_multiply_add(fraction, BILLION, 0);
        write_nine_digits(digits, fraction->length > limbs ? fraction->limbs[--fraction->length] : 0);
        __big_normalize(fraction);
        append(decimal, digits, 9);
    }

    long long kept = wanted + (is_fixed ? decimal->point : 0);
    if (kept < decimal->count) {
        char dropped = kept >= 0 ? decimal->digits[kept] : '0';
        int has_more = fraction->length > 0 || (dropped != '0' && dropped != '5');
        for (int index = kept >= 0 ? kept + 1 : 0; index < decimal->count; index++)
            has_more |= decimal->digits[index] != '0';
        decimal->count = kept > 0 ? kept : 0;
        if (rounds_up(number->is_negative, dropped >= '5', has_more, kept > 0 && decimal->digits[kept - 1] & 1)) {
            while (decimal->count > 0 && decimal->digits[decimal->count - 1] == '9')
                decimal->count--;
            if (decimal->count == 0) {
                decimal->point += 1 - (kept < 0 ? kept : 0);
                decimal->digits[decimal->count++] = '0';
            }
            decimal->digits[decimal->count - 1]++;
        }
    }
    while (decimal->count > 0 && decimal->digits[decimal->count - 1] == '0')
        decimal->count--;
    if (decimal->count == 0)
        decimal->point = 1;
}

/* Writes `count` digits from the one at `first`. Those outside the stored ones are zeros. */
static void emit_digits(struct field *field, const struct decimal *decimal, long first, long count) {
    long before = first >= 0 ? 0 : -first < count ? -first : count;
    long stored = first + before < decimal->count ? decimal->count - first - before : 0;
    stored = stored < count - before ? stored : count - before;
    __emit_repeated(field, '0', before);
    if (stored > 0)
        __emit(field, decimal->digits + first + before, stored);
    __emit_repeated(field, '0', count - before - stored);
}

/* Writes the digits with the point after `point` of them, `precision` more, and then a suffix. */
static void emit_number(struct field *field, const char *prefix, const struct decimal *decimal, int point, int precision, const char *suffix) {
    int whole = point > 0 ? point : 1, has_point = precision > 0 || field->flags & ALTERNATIVE;
    size_t suffix_length = strlen(suffix);
    __begin_field(field, prefix, (size_t)whole + has_point + precision + suffix_length);
    emit_digits(field, decimal, point - whole, whole);
    __emit(field, ".", has_point);
    emit_digits(field, decimal, point, precision);
    __emit(field, suffix, suffix_length);
    __end_field(field);
}

/* Spells an exponent such as "e+05" at the end of `buffer`. */
static char *spell_exponent(char buffer[static 10], char letter, int exponent, int least_digits) {
    char *first = buffer + 9;
    *first = 0;
    for (int rest = exponent < 0 ? -exponent : exponent; least_digits-- > 0 || rest; rest /= 10)
        *--first = '0' + rest % 10;
    *--first = exponent < 0 ? '-' : '+';
    *--first = letter;
    return first;
}

static void format_decimal(struct field *field, const char *sign, struct binary *number) {
    struct decimal decimal;
    char style = field->conversion | 32, buffer[10];
    int precision = field->precision < 0 ? 6 : field->precision;
    if (style == 'g') {
        precision += precision == 0;
        to_decimal(number, &decimal, precision, 0);
        style = decimal.point > -4 && decimal.point <= precision ? 'f' : 'e';
        precision = (field->flags & ALTERNATIVE ? precision : decimal.count) - (style == 'f' ? decimal.point : 1);
        precision = precision > 0 ? precision : 0;
    } else {
        to_decimal(number, &decimal, (long long)precision + (style == 'e'), style == 'f');
    }
    if (style == 'f')
        emit_number(field, sign, &decimal, decimal.point, precision, "");
    else
        emit_number(field, sign, &decimal, 1, precision, spell_exponent(buffer, field->conversion & 32 ? 'e' : 'E', decimal.point - 1, 2));
}

/* The digit before the point has the bits that the others leave over: only the leading one, or the
   first four of the x87's 64. */
static void format_hexadecimal(struct field *field, const char *sign, struct binary *number, int stored_digits) {
    Big *bits = &number->significand;
    int is_lower = field->conversion == 'a', exponent = bits->length ? number->exponent + 4 * stored_digits : 0;
    if (field->precision >= 0 && field->precision < stored_digits) {
        int has_more = __big_shift_right(bits, 4 * (stored_digits - field->precision) - 1);
        int is_half = __big_shift_right(bits, 1);
        __big_multiply_add(bits, 1, rounds_up(number->is_negative, is_half, has_more, bits->length && bits->limbs[0] & 1));
        stored_digits = field->precision;
        if (__big_bit_length(bits) > 4 * (stored_digits + 1))
            __big_shift_right(bits, 4), exponent += 4;
    }
    struct decimal digits;
    digits.count = stored_digits + 1;
    for (int index = stored_digits; index >= 0; index--, __big_shift_right(bits, 4))
        digits.digits[index] = (is_lower ? "0123456789abcdef" : "0123456789ABCDEF")[bits->length ? bits->limbs[0] & 15 : 0];
    while (digits.count > 1 && digits.digits[digits.count - 1] == '0')
        digits.count--;
    char prefix[] = {*sign, '0', is_lower ? 'x' : 'X', 0}, buffer[10];
    int precision = field->precision < 0 ? digits.count - 1 : field->precision;
    emit_number(field, prefix + !*sign, &digits, 1, precision, spell_exponent(buffer, is_lower ? 'p' : 'P', exponent, 1));
}

void __format_float(struct field *field, const void *encoding, int is_long) {
    struct format format = is_long ? LONG_DOUBLE_FORMAT : DOUBLE_FORMAT;
    int words = format.stored_bits / 32 + 1, all_ones = (1 << format.exponent_bits) - 1, fraction_bits = format.stored_bits % 32;
    struct binary number;
    uint32_t *top = (uint32_t *)memcpy(number.significand.limbs, encoding, 4 * words) + words - 1;
    int biased = *top >> fraction_bits & all_ones, is_finite = biased != all_ones;
    number.is_negative = *top >> (fraction_bits + format.exponent_bits) & 1;
    number.exponent = (biased ? biased : 1) - all_ones / 2 - (format.precision - 1);
    *top &= (1u << fraction_bits) - 1;
    if (!STORES_LEADING_BIT(format))
        *top |= (uint32_t)(biased && is_finite) << fraction_bits;
    else if (!is_finite)
        top[-1] &= ~0u >> 1;
    number.significand.length = words;
    __big_normalize(&number.significand);

    const char *sign = number.is_negative ? "-" : field->flags & SIGNED ? "+" : field->flags & SPACED ? " " : "";
    if (!is_finite) {
        field->flags &= ~ZERO_PADDED;
        __begin_field(field, sign, 3);
        __emit(field, (field->conversion & 32 ? "infnan" : "INFNAN") + (number.significand.length ? 3 : 0), 3);
        __end_field(field);
    } else if ((field->conversion | 32) == 'a') {
        format_hexadecimal(field, sign, &number, (format.precision - 1) / 4);
    } else {
        format_decimal(field, sign, &number);
    }
}
