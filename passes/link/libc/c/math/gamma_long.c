/* The same as gamma.c, for `long double`. */
#define IN_LONG_DOUBLE
#include "gamma.c"
