/* The standard streams, and output. */
#include "stream.h"

#include "../linux/system_call.h"

#include <errno.h>
#include <string.h>

static ssize_t read_file(FILE *stream, void *bytes, size_t count) { return CALL(SYS_read, stream->descriptor, bytes, count); }
static ssize_t write_file(FILE *stream, const void *bytes, size_t count) { return CALL(SYS_write, stream->descriptor, bytes, count); }
static off_t seek_file(FILE *stream, off_t offset, int whence) { return __seek(stream->descriptor, offset, whence); }
static int close_file(FILE *stream) { return CALL(SYS_close, stream->descriptor); }

const struct device __file_device = {read_file, write_file, seek_file, close_file};

static unsigned char buffers[3][PUSHBACK_ROOM + BUFSIZ];

#define STANDARD(number, mode, next) \
    {.buffer = buffers[number] + PUSHBACK_ROOM, .size = BUFSIZ, .flags = mode, .descriptor = number, \
     .device = &__file_device, .next_open = next}

static FILE standard_input = STANDARD(0, READABLE, NULL);
static FILE standard_output = STANDARD(1, WRITABLE | BUFFERING_UNDECIDED, &standard_input);
static FILE standard_error = STANDARD(2, WRITABLE | UNBUFFERED, &standard_output);

FILE *stdin = &standard_input, *stdout = &standard_output, *stderr = &standard_error;
FILE *__open_streams = &standard_error;
LOCK(__open_streams_lock)

static size_t write_device(FILE *stream, const unsigned char *bytes, size_t count) {
    size_t sent = 0;
    while (sent < count) {
        ssize_t more = stream->device->write(stream, bytes + sent, count - sent);
        if (more <= 0) {
            stream->flags |= FAILED;
            break;
        }
        sent += more;
    }
    return sent;
}

/* Empties the buffer: output is sent, and the device is moved back over input that was not taken.
   A pipe cannot move back, so its input stays. */
static int flush(FILE *stream) {
    size_t waiting = stream->write_next ? stream->write_next - stream->buffer : 0;
    long unread = stream->read_end - stream->read_next;
    int old_errno = errno;
    stream->write_next = stream->write_end = NULL;
    if (unread == 0 || stream->device->seek(stream, -unread, SEEK_CUR) >= 0)
        stream->read_next = stream->read_end = NULL;
    errno = old_errno;
    return write_device(stream, stream->buffer, waiting) == waiting ? 0 : EOF;
}

static int lock_and_flush(FILE *stream) {
    HOLD(stream->lock);
    return flush(stream);
}

int fflush(FILE *only) {
    if (only)
        return lock_and_flush(only);
    int result = 0;
    HOLD(__open_streams_lock);
    for (FILE *stream = __open_streams; stream; stream = stream->next_open)
        if (stream->write_next)
            result |= lock_and_flush(stream);
    return result;
}

void __close_streams(void) {
#if defined __THREADS__ && !defined __CHECKED__
    /* The locks are kept, so that no other thread adds half a line. One that is waiting for input
       is passed over. A checked program also comes here after a mistake, when no other thread runs. */
    __take(&__open_streams_lock);
#endif
    for (FILE *stream = __open_streams; stream; stream = stream->next_open) {
#if defined __THREADS__ && !defined __CHECKED__
        if (!(stream->write_next ? __take(&stream->lock) != NULL : __try_to_take(&stream->lock)))
            continue;
#endif
        if (stream->descriptor >= 0)
            flush(stream);
    }
}

static size_t put_slowly(FILE *stream, const unsigned char *bytes, size_t count) {
    if (!stream->device) {
        size_t room = stream->write_end - stream->write_next;
        memcpy(stream->write_next, bytes, room);
        stream->write_next += room;
        return count;
    }
    if (!(stream->flags & WRITABLE)) {
        stream->flags |= FAILED;
        errno = EBADF;
        return 0;
    }
    if (stream->flags & BUFFERING_UNDECIDED)
        stream->flags ^= BUFFERING_UNDECIDED | (__query_terminal(stream->descriptor) == 0 ? LINE_BUFFERED : 0);
    if (flush(stream) == EOF)
        return 0;
    stream->read_next = stream->read_end = NULL;
    if (count >= stream->size)
        return write_device(stream, bytes, count);
    stream->write_next = (unsigned char *)memcpy(stream->buffer, bytes, count) + count;
    stream->write_end = stream->buffer + stream->size;
    return count;
}

size_t __put(FILE *stream, const void *bytes, size_t count) {
    unsigned char *next = stream->write_next;
    if (count > (size_t)(stream->write_end - next))
        return put_slowly(stream, bytes, count);
    stream->write_next = next + count;
    memcpy(next, bytes, count);
    return count;
}

int __end_output(FILE *stream) {
    if (!(stream->flags & (LINE_BUFFERED | UNBUFFERED)) || !stream->write_next)
        return 0;
    return stream->flags & UNBUFFERED || memchr(stream->buffer, '\n', stream->write_next - stream->buffer) ? flush(stream) : 0;
}

static __attribute__((noinline)) int put_byte_slowly(unsigned char byte, FILE *stream) {
    if (__put(stream, &byte, 1) != 1)
        return EOF;
    return (byte == '\n' || stream->flags & UNBUFFERED) && __end_output(stream) == EOF ? EOF : byte;
}

int fputc(int byte, FILE *stream) {
    HOLD(stream->lock);
    if (stream->write_next == stream->write_end || stream->flags & (LINE_BUFFERED | UNBUFFERED))
        return put_byte_slowly(byte, stream);
    return *stream->write_next++ = byte;
}

int putchar(int byte) { return fputc(byte, stdout); }
int putc(int, FILE *) __attribute__((alias("fputc")));
int putc_unlocked(int, FILE *) __attribute__((alias("fputc")));
int putchar_unlocked(int) __attribute__((alias("putchar")));

size_t fwrite(const void *elements, size_t size, size_t count, FILE *stream) {
    HOLD(stream->lock);
    size_t total = size * count, written = total ? __put(stream, elements, total) : 0;
    if (total == 0 || __end_output(stream) == EOF)
        return 0;
    return written == total ? count : written / size;
}

int fputs(const char *text, FILE *stream) {
    size_t length = strlen(text);
    return fwrite(text, 1, length, stream) == length ? 1 : EOF;
}

int puts(const char *text) {
    HOLD(stdout->lock);
    size_t length = strlen(text);
    if (__put(stdout, text, length) != length || __put(stdout, "\n", 1) != 1 || __end_output(stdout) == EOF)
        return EOF;
    return length < __INT_MAX__ ? (int)length + 1 : __INT_MAX__;
}

void clearerr(FILE *stream) { HOLD(stream->lock); stream->flags &= ~(AT_END | FAILED); }
int feof(FILE *stream) { HOLD(stream->lock); return (stream->flags & AT_END) != 0; }
int ferror(FILE *stream) { HOLD(stream->lock); return (stream->flags & FAILED) != 0; }
