/* See big_number.h. */
#include "big_number.h"

void __big_normalize(Big *number) {
    while (number->length > 0 && number->limbs[number->length - 1] == 0)
        number->length--;
}

int __big_bit_length(const Big *number) {
    return number->length ? 32 * number->length - __builtin_clz(number->limbs[number->length - 1]) : 0;
}

void __big_multiply_add(Big *number, uint32_t factor, uint32_t addend) {
    for (int index = 0; index < number->length; index++) {
        uint64_t product = (uint64_t)number->limbs[index] * factor + addend;
        number->limbs[index] = product;
        addend = product >> 32;
    }
    if (addend)
        number->limbs[number->length++] = addend;
}

uint32_t __big_divide(Big *number, uint32_t divisor) {
    uint32_t remainder = 0;
    for (int index = number->length - 1; index >= 0; index--) {
        uint64_t part = (uint64_t)remainder << 32 | number->limbs[index];
        number->limbs[index] = part / divisor;
        remainder = (uint32_t)part - number->limbs[index] * divisor;
    }
    __big_normalize(number);
    return remainder;
}

void __big_shift_left(Big *number, int bits) {
    int whole = bits / 32;
    if (number->length == 0)
        return;
    __big_multiply_add(number, (uint32_t)1 << bits % 32, 0);
    if (whole == 0)
        return;
    number->length += whole;
    for (int index = number->length - 1; index >= 0; index--)
        number->limbs[index] = index >= whole ? number->limbs[index - whole] : 0;
}

int __big_shift_right(Big *number, int bits) {
    int whole = bits / 32, part = bits % 32;
    uint32_t dropped = 0;
    for (int index = 0; index <= whole && index < number->length; index++)
        dropped |= index < whole ? number->limbs[index] : number->limbs[index] & (((uint32_t)1 << part) - 1);
    number->length = number->length > whole ? number->length - whole : 0;
    for (int index = 0; index < number->length; index++) {
        uint32_t above = index + 1 < number->length && part ? number->limbs[index + whole + 1] << (32 - part) : 0;
        number->limbs[index] = number->limbs[index + whole] >> part | above;
    }
    __big_normalize(number);
    return dropped != 0;
}
