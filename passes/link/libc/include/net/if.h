/* Network interfaces, of which the sandbox has none. */
#ifndef _NET_IF_H_
#define _NET_IF_H_

#include <sys/socket.h>

#define IF_NAMESIZE 16
#define IFNAMSIZ IF_NAMESIZE

#endif
