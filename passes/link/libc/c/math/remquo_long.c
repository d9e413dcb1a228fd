/* The same as remquo.c, for `long double`. */
#define IN_LONG_DOUBLE
#include "remquo.c"
