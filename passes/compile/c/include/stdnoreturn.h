/* Functions that never return (C17 7.23). */

#ifndef _CALLPIPE_STDNORETURN_H
#define _CALLPIPE_STDNORETURN_H

#define noreturn _Noreturn

#endif
