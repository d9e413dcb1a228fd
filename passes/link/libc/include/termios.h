/* The settings of a terminal, in the layout that Linux uses. */
#ifndef _TERMIOS_H_
#define _TERMIOS_H_

typedef unsigned char cc_t;
typedef unsigned tcflag_t;

#define NCCS 19

struct termios {
    tcflag_t c_iflag, c_oflag, c_cflag, c_lflag;
    cc_t c_line, c_cc[NCCS];
};

#define VTIME 5
#define VMIN 6

#define BRKINT 02
#define INPCK 020
#define ISTRIP 040
#define ICRNL 0400
#define IXON 02000
#define OPOST 01
#define CS8 060
#define ISIG 01
#define ICANON 02
#define ECHO 010
#define IEXTEN 0100000

#define TCSANOW 0
#define TCSADRAIN 1
#define TCSAFLUSH 2

int tcgetattr(int, struct termios *);
int tcsetattr(int, int, const struct termios *);

#endif
