/* Alternative spellings of operators (C17 7.9). */

#ifndef _CALLPIPE_ISO646_H
#define _CALLPIPE_ISO646_H

#define and &&
#define and_eq &=
#define bitand &
#define bitor |
#define compl ~
#define not !
#define not_eq !=
#define or ||
#define or_eq |=
#define xor ^
#define xor_eq ^=

#endif
