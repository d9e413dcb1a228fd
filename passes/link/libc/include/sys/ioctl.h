/* Controlling devices. */
#ifndef _SYS_IOCTL_H
#define _SYS_IOCTL_H

#define TCGETS 0x5401
#define TIOCGPGRP 0x540f
#define TIOCSPGRP 0x5410
#define TIOCGWINSZ 0x5413
#define FIONREAD 0x541b

/* How Linux packs a request: direction, size of the argument, driver and number. */
#define _IOC(direction, driver, number, size) \
    ((unsigned)(direction) << 30 | (unsigned)(size) << 16 | (driver) << 8 | (number))
#define _IO(driver, number) _IOC(0, driver, number, 0)
#define _IOW(driver, number, type) _IOC(1, driver, number, sizeof(type))
#define _IOR(driver, number, type) _IOC(2, driver, number, sizeof(type))
#define _IOWR(driver, number, type) _IOC(3, driver, number, sizeof(type))

struct winsize {
    unsigned short ws_row, ws_col, ws_xpixel, ws_ypixel;
};

int ioctl(int, unsigned long, ...);

#endif
