/* Multiplying and dividing registers, for processors without the M extension. Division by zero
   gives what the instructions give. */
#include "words.h"

Word WORD_NAME(mul, 3)(Word left, Word right) {
    Word product = 0;
    for (; right; right >>= 1, left <<= 1)
        if (right & 1)
            product += left;
    return product;
}

/* Long division in base two. */
static Word divide(Word dividend, Word divisor, int wants_remainder) {
    Word quotient = 0, bit = 1;
    if (divisor == 0)
        return wants_remainder ? dividend : ~(Word)0;
    for (; divisor < dividend && (long)divisor >= 0; divisor <<= 1)
        bit <<= 1;
    for (; bit; bit >>= 1, divisor >>= 1)
        if (dividend >= divisor)
            dividend -= divisor, quotient |= bit;
    return wants_remainder ? dividend : quotient;
}

static Word negated_if(int condition, Word value) { return condition ? -value : value; }

Word WORD_NAME(udiv, 3)(Word dividend, Word divisor) { return divide(dividend, divisor, 0); }
Word WORD_NAME(umod, 3)(Word dividend, Word divisor) { return divide(dividend, divisor, 1); }

long WORD_NAME(div, 3)(long dividend, long divisor) {
    Word quotient = divide(negated_if(dividend < 0, dividend), negated_if(divisor < 0, divisor), 0);
    return negated_if((dividend ^ divisor) < 0 && divisor != 0, quotient);
}

long WORD_NAME(mod, 3)(long dividend, long divisor) {
    return negated_if(dividend < 0, divide(negated_if(dividend < 0, dividend), negated_if(divisor < 0, divisor), 1));
}
