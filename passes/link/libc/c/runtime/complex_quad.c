/* Arithmetic on `_Float128 _Complex`, which on RISC-V is also `long double _Complex`. */
typedef _Float128 Real;
#define COMPLEX _Float128 _Complex
#define SUFFIXED(name) name##f128
#define MULTIPLY __multc3
#define DIVIDE __divtc3

#include "complex_template.h"
