/* Measuring and then copying sixteen bytes at a time is quicker than picolibc's one pass, which
   goes byte by byte unless both strings are aligned. */
#include <string.h>

char *strcpy(char *to, const char *from) { return memcpy(to, from, strlen(from) + 1); }
