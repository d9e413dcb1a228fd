/* The terminal settings of V7, which old programs name. Linux has none, so the requests fail. */
#ifndef _SGTTY_H_
#define _SGTTY_H_

#include <sys/ioctl.h>

struct sgttyb {
    char sg_ispeed, sg_ospeed, sg_erase, sg_kill;
    short sg_flags;
};

#define CBREAK 02
#define ECHO 010
#define CRMOD 020
#define RAW 040

#define TIOCGETP _IOR('t', 8, struct sgttyb)
#define TIOCSETP _IOW('t', 9, struct sgttyb)

#endif
