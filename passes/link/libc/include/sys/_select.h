/* picolibc's sets of descriptors, large enough for all that a process can have. */
#ifndef FD_SETSIZE
#define FD_SETSIZE 1024
#endif

#include_next <sys/_select.h>
