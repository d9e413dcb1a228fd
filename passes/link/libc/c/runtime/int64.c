/* Arithmetic on 64-bit integers. */
#if __SIZEOF_LONG__ == 8
#include "one_word.h"
#else
#include "two_words.h"
#endif
