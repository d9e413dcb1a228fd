/* Alignment (C17 7.15). In C23 these names are keywords. */

#ifndef _CALLPIPE_STDALIGN_H
#define _CALLPIPE_STDALIGN_H

#if __STDC_VERSION__ <= 201710L
#define alignas _Alignas
#define alignof _Alignof
#define __alignas_is_defined 1
#define __alignof_is_defined 1
#endif

#endif
