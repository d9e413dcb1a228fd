/* Arithmetic on `long double _Complex`. */
typedef long double Real;
#define COMPLEX long double _Complex
#define SUFFIXED(name) name##l
#define MULTIPLY __multc3
#define DIVIDE __divtc3

#include "complex_template.h"
