/* Arithmetic on integers of two registers: 64 bits on RV32, and 128 on RV64. */
#include "words.h"

#define LOW_HALF(word) ((word) & (((Word)1 << HALF) - 1))

Double DOUBLE_NAME(ashl, 3)(Double value, int count) {
    Word low = LOW(value), high = HIGH(value);
    if (count & BITS)
        return JOIN(low << (count & (BITS - 1)), 0);
    return count ? JOIN(high << count | low >> (BITS - count), low << count) : value;
}

Double DOUBLE_NAME(lshr, 3)(Double value, int count) {
    Word low = LOW(value), high = HIGH(value);
    if (count & BITS)
        return JOIN(0, high >> (count & (BITS - 1)));
    return count ? JOIN(high >> count, low >> count | high << (BITS - count)) : value;
}

Double DOUBLE_NAME(ashr, 3)(Double value, int count) {
    return (long)HIGH(value) < 0 ? ~DOUBLE_NAME(lshr, 3)(~value, count) : DOUBLE_NAME(lshr, 3)(value, count);
}

Double DOUBLE_NAME(mul, 3)(Double left, Double right) {
    /* The whole product of the low words, from the four products of their halves. */
    Word a = LOW(left) >> HALF, b = LOW_HALF(LOW(left)), c = LOW(right) >> HALF, d = LOW_HALF(LOW(right));
    Word bottom = b * d, first = a * d + (bottom >> HALF), second = b * c + LOW_HALF(first);
    Word high = a * c + (first >> HALF) + (second >> HALF) + HIGH(left) * LOW(right) + LOW(left) * HIGH(right);
    return JOIN(high, second << HALF | LOW_HALF(bottom));
}

/* One step of Knuth's Algorithm D with half words as digits: divides `*rest` followed by `digit` by
   a divisor whose top bit is set, where the quotient is known to be one digit. */
static Word divide_digit(Word *rest, Word digit, Word divisor) {
    Word quotient = *rest / (divisor >> HALF), spare = *rest % (divisor >> HALF);
    /* The estimate from the divisor's first digit is at most two too large. */
    while (spare >> HALF == 0 && (quotient >> HALF || quotient * LOW_HALF(divisor) > (spare << HALF | digit)))
        quotient--, spare += divisor >> HALF;
    *rest = (*rest << HALF | digit) - quotient * divisor;
    return quotient;
}

/* Divides two words by one that is greater than the high word. */
static Word divide_narrow(Word high, Word low, Word divisor) {
    if (divisor >> HALF == 0) {
        Word upper = high << HALF | low >> HALF;
        return (upper / divisor) << HALF | ((upper % divisor) << HALF | LOW_HALF(low)) / divisor;
    }
    int shift = __builtin_clzl(divisor);
    Double dividend = DOUBLE_NAME(ashl, 3)(JOIN(high, low), shift);
    Word rest = HIGH(dividend), first = divide_digit(&rest, LOW(dividend) >> HALF, divisor << shift);
    return first << HALF | divide_digit(&rest, LOW_HALF(LOW(dividend)), divisor << shift);
}

Double DOUBLE_NAME(udiv, 3)(Double dividend, Double divisor) {
    Word high = HIGH(dividend), low = LOW(dividend), small = LOW(divisor);
    if (HIGH(divisor) == 0) {
        if (small == 0)
            return ~(Double)0;
        return high == 0 ? low / small : JOIN(high / small, divide_narrow(high % small, low, small));
    }
    if (dividend < divisor)
        return 0;
    /* The quotient fits a word. Dividing by the divisor's top word alone gives it or one more, and
       halving the dividend first keeps that division in range. */
    int shift = __builtin_clzl(HIGH(divisor));
    Word top = HIGH(DOUBLE_NAME(ashl, 3)(divisor, shift));
    Word quotient = divide_narrow(high >> 1, high << (BITS - 1) | low >> 1, top) >> (BITS - 1 - shift);
    quotient -= quotient != 0;
    return quotient + (dividend - quotient * divisor >= divisor);
}

Double DOUBLE_NAME(umod, 3)(Double dividend, Double divisor) {
    if ((HIGH(dividend) | HIGH(divisor)) == 0 && LOW(divisor))
        return LOW(dividend) % LOW(divisor);
    return dividend - DOUBLE_NAME(udiv, 3)(dividend, divisor) * divisor;
}

#define MAGNITUDE(value) ((value) < 0 ? -(Double)(value) : (Double)(value))

SignedDouble DOUBLE_NAME(div, 3)(SignedDouble dividend, SignedDouble divisor) {
    Double quotient = DOUBLE_NAME(udiv, 3)(MAGNITUDE(dividend), MAGNITUDE(divisor));
    return (dividend < 0) != (divisor < 0) && divisor != 0 ? -quotient : quotient;
}

SignedDouble DOUBLE_NAME(mod, 3)(SignedDouble dividend, SignedDouble divisor) {
    Double remainder = DOUBLE_NAME(umod, 3)(MAGNITUDE(dividend), MAGNITUDE(divisor));
    return dividend < 0 ? -remainder : remainder;
}
