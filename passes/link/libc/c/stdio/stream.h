/* A stream is a buffer in front of a device.

   At any time the buffer holds either input that has not been taken or output that has not been
   sent. Each direction has a pair of pointers, equal while the other direction is in use, so that
   the common case of `getc` and `putc` is one comparison. */
#ifndef STREAM_H
#define STREAM_H

#include "../threads/lock.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    READABLE = 1,
    WRITABLE = 2,
    APPENDING = 4,
    AT_END = 8,
    FAILED = 16,
    LINE_BUFFERED = 32,
    UNBUFFERED = 64,
    /* Standard output finds out at its first use whether it is a terminal. */
    BUFFERING_UNDECIDED = 128,
    ALLOCATED = 256,
    WIDE_ORIENTED = 512,
    BYTE_ORIENTED = 1024,
};

/* The bytes before a buffer, for `ungetc`. */
enum { PUSHBACK_ROOM = 8 };

/* Each gives -1 and sets errno on failure. */
struct device {
    ssize_t (*read)(FILE *, void *, size_t);
    ssize_t (*write)(FILE *, const void *, size_t);
    off_t (*seek)(FILE *, off_t, int);
    int (*close)(FILE *);
};

struct __file {
    unsigned char *read_next, *read_end;
    unsigned char *write_next, *write_end;
    unsigned char *buffer;
    size_t size;
    int flags;
    /* -1 if the device is not a file. */
    int descriptor;
    /* NULL for the string of `sprintf`: what does not fit the buffer is dropped. */
    const struct device *device;
    FILE *next_open;
    LOCK(lock)
};

extern const struct device __file_device;
extern FILE *__open_streams;

/* A thread that holds this may go on to take the lock of a stream. */
#ifdef __THREADS__
extern struct lock __open_streams_lock;
#endif

/* A new open stream, with `extra` bytes after the structure for its device's own use. */
FILE *__new_stream(const struct device *device, int flags, size_t extra);

/* The flags for a mode such as "r+", and those for `open`. Zero if the mode is not valid. */
int __parse_mode(const char *mode, int *open_flags);

/* Gets ready for input. False if the stream cannot give any. */
int __start_reading(FILE *stream);

/* Reads from the device, and notes an error or the end in the stream. */
size_t __read_device(FILE *stream, void *bytes, size_t count);

/* Refills the buffer and takes its first byte, or gives EOF. */
int __refill(FILE *stream);

#define NEXT_BYTE(stream) ((stream)->read_next < (stream)->read_end ? *(stream)->read_next++ : __refill(stream))

/* Buffers output, and gives how much of it was accepted. */
size_t __put(FILE *stream, const void *bytes, size_t count);

/* Ends a call that has written: sends what the kind of buffering says. Gives 0 or EOF. */
int __end_output(FILE *stream);

/* The body of a function that passes on what follows its `format`, as `arguments`. */
#define WITH_ARGUMENTS(call) \
    va_list arguments; \
    va_start(arguments, format); \
    int result = call; \
    va_end(arguments); \
    return result;

#endif
