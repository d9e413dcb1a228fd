#ifndef SEGMENT_H
#define SEGMENT_H

#include "linux/system_call.h"

/* ELF's program header. The flags change places between the two classes. */
struct segment {
    unsigned type;
#if IS_64_BIT
    unsigned flags;
#endif
    unsigned long offset, address, physical_address, file_size, memory_size;
#if !IS_64_BIT
    unsigned flags;
#endif
    unsigned long alignment;
};

/* The one that holds the first values of a static program's thread-local variables. */
extern const struct segment *__thread_image;

#endif
