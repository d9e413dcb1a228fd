/* Opening, positioning and closing streams. */
#include "stream.h"

#include "../linux/system_call.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

int __parse_mode(const char *mode, int *open_flags) {
    if (*mode != 'r' && *mode != 'w' && *mode != 'a') {
        errno = EINVAL;
        return 0;
    }
    int updates = strchr(mode, '+') != NULL;
    *open_flags = updates ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    *open_flags |= *mode == 'w' ? O_CREAT | O_TRUNC : *mode == 'a' ? O_CREAT | O_APPEND : 0;
    *open_flags |= (strchr(mode, 'x') ? O_EXCL : 0) | (strchr(mode, 'e') ? O_CLOEXEC : 0);
    return (updates ? READABLE | WRITABLE : *mode == 'r' ? READABLE : WRITABLE) | (*mode == 'a' ? APPENDING : 0);
}

FILE *__new_stream(const struct device *device, int flags, size_t extra) {
    FILE *stream = malloc(sizeof *stream + extra + PUSHBACK_ROOM + BUFSIZ);
    if (!stream)
        return NULL;
    HOLD(__open_streams_lock);
    *stream = (FILE){
        .buffer = (unsigned char *)(stream + 1) + extra + PUSHBACK_ROOM,
        .size = BUFSIZ,
        .flags = flags | ALLOCATED,
        .descriptor = -1,
        .device = device,
        .next_open = __open_streams,
    };
    return __open_streams = stream;
}

static FILE *attach(FILE *stream, int descriptor) {
    stream->descriptor = descriptor;
    if (stream->flags & WRITABLE)
        stream->flags |= stream->flags & UNBUFFERED ? 0 : BUFFERING_UNDECIDED;
    if ((stream->flags & (APPENDING | READABLE)) == APPENDING) {
        int old_errno = errno;
        __seek(descriptor, 0, SEEK_END);
        errno = old_errno;
    }
    return stream;
}

FILE *fdopen(int descriptor, const char *mode) {
    int open_flags, flags = __parse_mode(mode, &open_flags);
    long status = flags ? CALL(SYS_fcntl, descriptor, F_GETFL) : -1;
    if (status >= 0 && flags & APPENDING && !(status & O_APPEND))
        status = CALL(SYS_fcntl, descriptor, F_SETFL, status | O_APPEND);
    FILE *stream = status < 0 ? NULL : __new_stream(&__file_device, flags, 0);
    return stream ? attach(stream, descriptor) : NULL;
}

FILE *fopen(const char *path, const char *mode) {
    int open_flags, flags = __parse_mode(mode, &open_flags);
    int descriptor = flags ? CALL(SYS_openat, AT_FDCWD, path, open_flags, 0666) : -1;
    if (descriptor < 0)
        return NULL;
    FILE *stream = __new_stream(&__file_device, flags, 0);
    if (!stream)
        RAW_CALL(SYS_close, descriptor);
    return stream ? attach(stream, descriptor) : NULL;
}

FILE *freopen(const char *path, const char *mode, FILE *stream) {
    int open_flags, flags = __parse_mode(mode, &open_flags), descriptor = stream->descriptor;
    fflush(stream);
    if (flags && path) {
        descriptor = CALL(SYS_openat, AT_FDCWD, path, open_flags, 0666);
        /* The stream keeps its descriptor if it can, so that 1 stays standard output. */
        if (descriptor >= 0 && stream->descriptor >= 0 && descriptor != stream->descriptor) {
            long moved = CALL(SYS_dup3, descriptor, stream->descriptor, open_flags & O_CLOEXEC);
            RAW_CALL(SYS_close, descriptor);
            descriptor = moved;
        }
    }
    if (!flags || descriptor < 0) {
        int reason = errno;
        fclose(stream);
        errno = reason;
        return NULL;
    }
    stream->read_next = stream->read_end = NULL;
    stream->flags = flags | (stream->flags & (ALLOCATED | UNBUFFERED));
    stream->device = &__file_device;
    return attach(stream, descriptor);
}

int fclose(FILE *stream) {
    int result = fflush(stream);
    result |= stream->device->close(stream);
    if (!(stream->flags & ALLOCATED)) {
        stream->read_next = stream->read_end = NULL;
        stream->flags = 0;
        stream->descriptor = -1;
        return result;
    }
    HOLD(__open_streams_lock);
    FILE **link = &__open_streams;
    while (*link != stream)
        link = &(*link)->next_open;
    *link = stream->next_open;
    free(stream);
    return result;
}

int fileno(FILE *stream) { return stream->descriptor >= 0 ? stream->descriptor : __checked(-EBADF); }

/* C17 7.21.5.6 lets a stream keep its own buffer. */
int setvbuf(FILE *stream, char *buffer, int mode, size_t size) {
    HOLD(stream->lock);
    (void)buffer, (void)size;
    if (mode != _IOFBF && mode != _IOLBF && mode != _IONBF)
        return __checked(-EINVAL);
    stream->flags &= ~(LINE_BUFFERED | UNBUFFERED | BUFFERING_UNDECIDED);
    stream->flags |= mode == _IOLBF ? LINE_BUFFERED : mode == _IONBF ? UNBUFFERED : 0;
    return __end_output(stream);
}

void setbuffer(FILE *stream, char *buffer, size_t size) { setvbuf(stream, buffer, buffer ? _IOFBF : _IONBF, size); }
void setbuf(FILE *stream, char *buffer) { setvbuf(stream, buffer, buffer ? _IOFBF : _IONBF, BUFSIZ); }
void setlinebuf(FILE *stream) { setvbuf(stream, NULL, _IOLBF, 0); }

#ifdef __THREADS__
void flockfile(FILE *stream) { __take(&stream->lock); }
void funlockfile(FILE *stream) { __give(&stream->lock); }
int ftrylockfile(FILE *stream) { return !__try_to_take(&stream->lock); }
#else
void flockfile(FILE *stream) { (void)stream; }
void funlockfile(FILE *stream) { (void)stream; }
int ftrylockfile(FILE *stream) { return (void)stream, 0; }
#endif

int fseeko(FILE *stream, off_t offset, int whence) {
    HOLD(stream->lock);
    if (stream->write_next && fflush(stream) == EOF)
        return -1;
    if (whence == SEEK_CUR)
        offset -= stream->read_end - stream->read_next;
    if (stream->device->seek(stream, offset, whence) < 0)
        return -1;
    stream->read_next = stream->read_end = NULL;
    stream->flags &= ~AT_END;
    return 0;
}

off_t ftello(FILE *stream) {
    HOLD(stream->lock);
    long waiting = stream->write_next ? stream->write_next - stream->buffer : 0;
    off_t position = stream->device->seek(stream, 0, waiting && stream->flags & APPENDING ? SEEK_END : SEEK_CUR);
    return position < 0 ? -1 : position + waiting - (stream->read_end - stream->read_next);
}

long ftell(FILE *stream) {
    off_t position = ftello(stream);
    return position > LONG_MAX ? __checked(-EOVERFLOW) : position;
}

int fseek(FILE *stream, long offset, int whence) { return fseeko(stream, offset, whence); }
int fgetpos(FILE *stream, fpos_t *position) { return (*position = ftello(stream)) < 0 ? -1 : 0; }
int fsetpos(FILE *stream, const fpos_t *position) { return fseeko(stream, *position, SEEK_SET); }

void rewind(FILE *stream) {
    fseeko(stream, 0, SEEK_SET);
    clearerr(stream);
}
