/* The types and names of libgcc's integer helpers. "si", "di" and "ti" in a name mean 32, 64 and
   128 bits; a word is a register. */
#ifndef RUNTIME_WORDS_H
#define RUNTIME_WORDS_H

typedef unsigned long Word;

#if __SIZEOF_LONG__ == 8
typedef unsigned __int128 Double;
typedef __int128 SignedDouble;
#define WORD_NAME(operation, operands) __##operation##di##operands
#define DOUBLE_NAME(operation, operands) __##operation##ti##operands
#else
typedef unsigned long long Double;
typedef long long SignedDouble;
#define WORD_NAME(operation, operands) __##operation##si##operands
#define DOUBLE_NAME(operation, operands) __##operation##di##operands
#endif

enum { BITS = 8 * sizeof(Word), HALF = BITS / 2 };

/* Taking a double word apart by shifting it might call the very helpers that do so. */
typedef union {
    Double whole;
    struct {
        Word low, high;
    };
} Pair;

#define LOW(value) ((Pair){value}.low)
#define HIGH(value) ((Pair){value}.high)
#define JOIN(high_word, low_word) ((Pair){.low = (low_word), .high = (high_word)}.whole)

#endif
