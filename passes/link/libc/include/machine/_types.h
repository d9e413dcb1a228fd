/* The widths that Linux gives to POSIX's types. File offsets have 64 bits on every target. */
#ifndef _MACHINE__TYPES_H
#define _MACHINE__TYPES_H

#include <machine/_default_types.h>

#define __machine_off_t_defined
typedef __int64_t _off_t;
#define __machine_fpos_t_defined
typedef __int64_t _fpos_t;
#define __machine_blkcnt_t_defined
typedef __int64_t __blkcnt_t;
typedef __int64_t __blkcnt64_t;
#define __machine_dev_t_defined
typedef __uint64_t __dev_t;
#define __machine_ino_t_defined
typedef __uint64_t __ino_t;
typedef __uint64_t __ino64_t;
#define __machine_uid_t_defined
typedef __uint32_t __uid_t;
#define __machine_gid_t_defined
typedef __uint32_t __gid_t;
#define __machine_clock_t_defined
#define _CLOCK_T_ long
#define __machine_clockid_t_defined
#define _CLOCKID_T_ int

#endif
