/* Working on strings a word at a time.

   Linux lets a program load and store words at any address, so only reads that could run
   past the end of an object are aligned: an aligned word never crosses into another page. */
#ifndef WORDS_H
#define WORDS_H

#include <stddef.h>

typedef unsigned long __attribute__((may_alias)) Word;
typedef unsigned __attribute__((may_alias)) HalfWord;

#define WORD sizeof(Word)
#define AT(pointer, offset) (*(Word *)((char *)(pointer) + (offset)))

#ifdef __CHECKED__
/* The memory checker allows no such read, so every search stays with its loop over single bytes. */
#define IS_ALIGNED(pointer) 0
#else
#define IS_ALIGNED(pointer) (((unsigned long)(pointer) & (WORD - 1)) == 0)
#endif

/* A word with the byte in every position. */
#define REPEATED(byte) (~0UL / 255 * (unsigned char)(byte))

/* Subtracting one borrows into the top bit of a byte that was zero. */
#define HAS_ZERO_BYTE(word) (((word) - REPEATED(1)) & ~(word) & REPEATED(0x80))

#endif
