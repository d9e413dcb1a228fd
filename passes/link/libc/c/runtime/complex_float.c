/* Arithmetic on `float _Complex`. */
typedef float Real;
#define COMPLEX float _Complex
#define SUFFIXED(name) name##f
#define MULTIPLY __mulsc3
#define DIVIDE __divsc3

#include "complex_template.h"
