/* Arithmetic on `long double _Complex`. */
typedef long double Real;
#define COMPLEX long double _Complex
#define SUFFIXED(name) name##l
#define MULTIPLY __mulxc3
#define DIVIDE __divxc3

#include "../runtime/complex_template.h"
