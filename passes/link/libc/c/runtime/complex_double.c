/* Arithmetic on `double _Complex`. */
typedef double Real;
#define COMPLEX double _Complex
#define SUFFIXED(name) name
#define MULTIPLY __muldc3
#define DIVIDE __divdc3

#include "complex_template.h"
