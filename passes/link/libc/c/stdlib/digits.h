/* The characters of numbers, which are the same in every locale of this library. */
#ifndef DIGITS_H
#define DIGITS_H

static inline int is_space(int character) {
    return character == ' ' || (unsigned)(character - '\t') <= '\r' - '\t';
}

/* The value of a digit or letter, or 36 for anything else. */
static inline int digit_value(int character) {
    unsigned letter = (character | 32) - 'a';
    return (unsigned)(character - '0') < 10 ? character - '0' : letter < 26 ? (int)letter + 10 : 36;
}

#endif
