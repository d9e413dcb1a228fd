/* Floating-point numbers from text, correctly rounded (C17 7.22.1.3).

   The digits make an integer, and the text means that integer times a power of ten. Ten is five
   times two, so multiplying or dividing exactly by the power of five leaves a binary number, which
   is rounded once. */
#include "../machine.h"
#include "big_number.h"
#include "digits.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The value is digits * base^exponent, or a little more if `has_more` is set. */
struct number {
    Big digits;
    int exponent, digit_count, has_more, is_negative;
    enum { DECIMAL, BINARY, INFINITE, NOT_A_NUMBER } kind;
};

/* Past any exponent that matters, and far from overflowing. */
enum { HUGE_EXPONENT = 100000000 };

static int starts_with(const char *text, const char *word) {
    for (; *word; text++, word++)
        if ((*text | 32) != *word)
            return 0;
    return 1;
}

static const char *parse_exponent(const char *text, long long *exponent) {
    const char *next = text + 1 + (text[1] == '+' || text[1] == '-');
    if (digit_value(*next) >= 10)
        return text;
    long long value = 0;
    for (; digit_value(*next) < 10; next++)
        value = value < 1LL << 50 ? value * 10 + digit_value(*next) : value;
    *exponent += text[1] == '-' ? -value : value;
    return next;
}

/* Keeps `limit` digits: later ones cannot change the result, except by not all being zero. Gives
   the end of the number, or NULL if there is none. */
static const char *parse(const char *next, struct number *number, int limit) {
    number->digits.length = number->exponent = number->digit_count = number->has_more = 0;
    while (is_space(*next))
        next++;
    number->is_negative = *next == '-';
    next += *next == '-' || *next == '+';
    if (starts_with(next, "inf")) {
        number->kind = INFINITE;
        return next + (starts_with(next, "infinity") ? 8 : 3);
    }
    if (starts_with(next, "nan")) {
        const char *payload = next + 4;
        while (next[3] == '(' && (digit_value(*payload) < 36 || *payload == '_'))
            payload++;
        number->kind = NOT_A_NUMBER;
        return next[3] == '(' && *payload == ')' ? payload + 1 : next + 3;
    }

    int is_hexadecimal = next[0] == '0' && (next[1] | 32) == 'x' && digit_value(next[2 + (next[2] == '.')]) < 16;
    int base = is_hexadecimal ? 16 : 10, has_point = 0, has_digits = 0;
    long long places = 0;
    number->kind = is_hexadecimal ? BINARY : DECIMAL;
    limit = is_hexadecimal ? 32 : limit;
    for (next += 2 * is_hexadecimal;; next++) {
        int digit = digit_value(*next);
        if (*next == '.' && !has_point) {
            has_point = 1;
            continue;
        } else if (digit >= base) {
            break;
        } else if (number->digit_count < limit) {
            __big_multiply_add(&number->digits, base, digit);
            number->digit_count += number->digits.length > 0;
            places -= has_point;
        } else {
            number->has_more |= digit != 0;
            places += !has_point;
        }
        has_digits = 1;
    }
    if (!has_digits)
        return NULL;
    long long exponent = is_hexadecimal ? 4 * places : places;
    if ((*next | 32) == (is_hexadecimal ? 'p' : 'e'))
        next = parse_exponent(next, &exponent);
    number->exponent = exponent > HUGE_EXPONENT ? HUGE_EXPONENT : exponent < -HUGE_EXPONENT ? -HUGE_EXPONENT : exponent;
    return next;
}

/* Turns a decimal number into a binary one, with at least two bits beyond the precision if it is
   not exact. Dividing in several steps gives the same quotient as dividing by the whole power. */
static void make_binary(struct number *number, int precision) {
    enum { LARGEST_STEP = 13 }; /* 5^13 fits a limb. */
    int fives = abs(number->exponent), divides = number->exponent < 0;
    /* log2(5) < 2.322. */
    int lacking = precision + 3 + fives * 2322 / 1000 + 1 - __big_bit_length(&number->digits);
    if (divides && lacking > 0) {
        __big_shift_left(&number->digits, lacking);
        number->exponent -= lacking;
    }
    for (; fives > 0; fives -= LARGEST_STEP) {
        uint32_t power = fives >= LARGEST_STEP ? 1220703125 : 1;
        for (int count = 0; fives < LARGEST_STEP && count < fives; count++)
            power *= 5;
        if (divides)
            number->has_more |= __big_divide(&number->digits, power) != 0;
        else
            __big_multiply_add(&number->digits, power, 0);
    }
}

/* Rounds a number that is not zero, and gives its exponent field. The digits become its
   significand. */
static int round_to_format(struct number *number, struct format format) {
    Big *digits = &number->digits;
    int bias = (1 << (format.exponent_bits - 1)) - 1;
    if (number->kind == DECIMAL) {
        /* Far out of range, a power of two that is also out of range will do. log10(2) < 0.302. */
        int magnitude = number->digit_count + number->exponent, bound = (bias + format.precision) * 302 / 1000 + 2;
        if (abs(magnitude) > bound)
            number->exponent = magnitude > 0 ? HUGE_EXPONENT : -HUGE_EXPONENT;
        else
            make_binary(number, format.precision);
    }
    int field = __big_bit_length(digits) - 1 + number->exponent + bias;
    int dropped = __big_bit_length(digits) - format.precision + (field < 1 ? 1 - field : 0);
    int is_half = 0;
    if (dropped > 0) {
        number->has_more |= __big_shift_right(digits, dropped - 1);
        is_half = __big_shift_right(digits, 1);
    } else {
        __big_shift_left(digits, -dropped);
    }
    int is_odd = digits->length > 0 && digits->limbs[0] & 1;
    __big_multiply_add(digits, 1, rounds_up(number->is_negative, is_half, number->has_more, is_odd));
    if (field < 1) {
        field = __big_bit_length(digits) == format.precision;
        if (!field && (is_half || number->has_more))
            errno = ERANGE;
    } else if (__big_bit_length(digits) > format.precision) {
        field++;
    }
    return field;
}

/* Stores the little-endian encoding of the number in `result`. */
static void encode(struct number *number, struct format format, void *result) {
    int all_ones = (1 << format.exponent_bits) - 1, count = format.stored_bits / 32 + 1;
    int fraction_bits = format.stored_bits % 32, field = 0;
    uint32_t words[4] = {0};
    if (number->kind == INFINITE || number->kind == NOT_A_NUMBER) {
        field = all_ones;
        words[(format.precision - 2) / 32] = (uint32_t)(number->kind == NOT_A_NUMBER) << (format.precision - 2) % 32;
    } else if (number->digits.length > 0 && (field = round_to_format(number, format)) >= all_ones) {
        int is_infinite = rounds_up(number->is_negative, 1, 1, 1);
        errno = ERANGE;
        field = all_ones - !is_infinite;
        memset(words, is_infinite ? 0 : 0xff, sizeof words);
    } else {
        memcpy(words, number->digits.limbs, number->digits.length * sizeof *words);
    }
    words[count - 1] &= ((uint32_t)1 << fraction_bits) - 1;
    words[count - 1] |= ((uint32_t)number->is_negative << format.exponent_bits | field) << fraction_bits;
    if (STORES_LEADING_BIT(format) && field)
        words[count - 2] |= 1u << 31;
    memcpy(result, words, count * sizeof *words);
}

static void read_number(const char *text, char **end, struct number *number, int limit) {
    const char *after = parse(text, number, limit);
    if (!after)
        number->is_negative = 0;
    if (end)
        *end = (char *)(after ? after : text);
}

double strtod(const char *text, char **end) {
    static const double powers[] = {
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
    };
    struct number number;
    double value;
    read_number(text, end, &number, 800);
    if (number.kind == DECIMAL && number.digits.length > 0 && number.digit_count <= 15 && abs(number.exponent) <= 22) {
        /* Both the digits and the power are exact doubles, so one operation rounds correctly. */
        value = number.digits.limbs[0] + (number.digits.length > 1 ? number.digits.limbs[1] * 0x1p32 : 0);
        value = number.is_negative ? -value : value;
        return number.exponent < 0 ? value / powers[-number.exponent] : value * powers[number.exponent];
    }
    encode(&number, DOUBLE_FORMAT, &value);
    return value;
}

float strtof(const char *text, char **end) {
    struct number number;
    float value;
    read_number(text, end, &number, 120);
    encode(&number, FLOAT_FORMAT, &value);
    return value;
}

long double strtold(const char *text, char **end) {
    struct number number;
    long double value;
    read_number(text, end, &number, 11600);
    encode(&number, LONG_DOUBLE_FORMAT, &value);
    return value;
}

double atof(const char *text) { return strtod(text, NULL); }
