/* picolibc's <regex.h> uses types that it does not declare. */
#include <sys/types.h>

#include_next <regex.h>
