/* The limits that POSIX adds to <limits.h>. */
#ifndef _SYS_SYSLIMITS_H_
#define _SYS_SYSLIMITS_H_

#include <sys/features.h>

#if __POSIX_VISIBLE
#define PATH_MAX 4096
#define NAME_MAX 255
#define HOST_NAME_MAX 64
#define LINE_MAX 2048
#define PIPE_BUF 4096
#define IOV_MAX 1024
#define NL_ARGMAX 64
#define SSIZE_MAX __PTRDIFF_MAX__
#define LONG_BIT (8 * __SIZEOF_LONG__)
#define WORD_BIT 32
#define RE_DUP_MAX 255
#define TZNAME_MAX 10
#define _POSIX_PATH_MAX 256
#define _POSIX2_RE_DUP_MAX 255
#endif

#endif
