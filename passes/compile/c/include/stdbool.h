/* The Boolean type (C17 7.18). In C23 its names are keywords. */

#ifndef _CALLPIPE_STDBOOL_H
#define _CALLPIPE_STDBOOL_H

#if __STDC_VERSION__ <= 201710L
#define bool _Bool
#define true 1
#define false 0
#endif
#define __bool_true_false_are_defined 1

#endif
