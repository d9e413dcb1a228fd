/* The limits of the library and of Linux. The compiler's own <limits.h> has those of the types. */
#ifndef _LIBC_LIMITS_H_
#define _LIBC_LIMITS_H_

#include <sys/syslimits.h>

#undef MB_LEN_MAX
#define MB_LEN_MAX 16

#endif
