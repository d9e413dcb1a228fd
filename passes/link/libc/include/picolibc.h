/* The settings with which picolibc's headers and sources are used. */
#ifndef _PICOLIBC_H_
#define _PICOLIBC_H_

#define __PICOLIBC__ 1
#define __PICOLIBC_MINOR__ 8
#define __PICOLIBC_PATCHLEVEL__ 11
#define __PICOLIBC_VERSION__ "1.8.11"

#define __SINGLE_THREAD
#define __GLOBAL_ERRNO
#define __ASSERT_VERBOSE
#define __MATH_ERRNO
#define __HAVE_COMPLEX
#define __HAVE_BUILTIN_COMPLEX 1
#define __MB_CAPABLE
#define __TM_GMTOFF tm_gmtoff
#define __TM_ZONE tm_zone
#define __OBSOLETE_MATH_FLOAT 0
#define __OBSOLETE_MATH_DOUBLE 0

#endif
