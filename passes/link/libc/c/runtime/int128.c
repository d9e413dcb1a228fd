/* Arithmetic on 128-bit integers, which only 64-bit targets have. */
#if __SIZEOF_LONG__ == 8
#include "two_words.h"
#endif
