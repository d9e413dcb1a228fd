/* The same as complex.c, for `long double`. */
#define IN_LONG_DOUBLE
#include "complex.c"
