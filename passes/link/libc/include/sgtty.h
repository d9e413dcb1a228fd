/* Old programs include this for `ioctl`. As with glibc, the terminal settings of V7 are not here. */
#include <sys/ioctl.h>
