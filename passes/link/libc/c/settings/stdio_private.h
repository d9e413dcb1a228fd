/* picolibc's `strftime` includes this file by name, for its own names of two functions. */
#include <stdio.h>

#define __d_snprintf snprintf
#define __d_swprintf swprintf
