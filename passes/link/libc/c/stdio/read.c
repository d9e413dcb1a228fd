/* Input from streams. */
#include "stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int __start_reading(FILE *stream) {
    if (!(stream->flags & READABLE)) {
        stream->flags |= FAILED;
        errno = EBADF;
        return 0;
    }
    return !stream->write_next || fflush(stream) == 0;
}

size_t __read_device(FILE *stream, void *bytes, size_t count) {
    if (!__start_reading(stream) || stream->flags & AT_END)
        return 0;
    /* A prompt must be seen before the program waits for its answer. */
    if (stream == stdin && stdout->flags & LINE_BUFFERED)
        fflush(stdout);
    ssize_t got = stream->device->read(stream, bytes, count);
    if (got <= 0)
        stream->flags |= got == 0 ? AT_END : FAILED;
    return got > 0 ? got : 0;
}

int __refill(FILE *stream) {
    size_t got = __read_device(stream, stream->buffer, stream->flags & UNBUFFERED ? 1 : stream->size);
    if (got == 0)
        return EOF;
    stream->read_next = stream->buffer + 1;
    stream->read_end = stream->buffer + got;
    return stream->buffer[0];
}

int fgetc(FILE *stream) { HOLD(stream->lock); return NEXT_BYTE(stream); }
int getchar(void) { HOLD(stdin->lock); return NEXT_BYTE(stdin); }
int getc(FILE *) __attribute__((alias("fgetc")));
int getc_unlocked(FILE *) __attribute__((alias("fgetc")));
int getchar_unlocked(void) __attribute__((alias("getchar")));

int ungetc(int byte, FILE *stream) {
    HOLD(stream->lock);
    if (byte == EOF || !__start_reading(stream))
        return EOF;
    if (!stream->read_next)
        stream->read_next = stream->read_end = stream->buffer;
    if (stream->read_next == stream->buffer - PUSHBACK_ROOM)
        return EOF;
    stream->flags &= ~AT_END;
    return *--stream->read_next = byte;
}

/* How many bytes are buffered, after a refill if there were none. */
static size_t available(FILE *stream) {
    if (stream->read_next == stream->read_end && __refill(stream) != EOF)
        stream->read_next--;
    return stream->read_end - stream->read_next;
}

size_t fread(void *elements, size_t size, size_t count, FILE *stream) {
    HOLD(stream->lock);
    size_t total = size * count, done = 0, got = 1;
    for (; done < total && got > 0; done += got) {
        char *to = (char *)elements + done;
        size_t wanted = total - done;
        if (stream->read_next == stream->read_end && (wanted >= stream->size || stream->flags & UNBUFFERED)) {
            got = __read_device(stream, to, wanted);
        } else {
            got = available(stream);
            got = got < wanted ? got : wanted;
            memcpy(to, stream->read_next, got);
            stream->read_next += got;
        }
    }
    return total == 0 ? 0 : done == total ? count : done / size;
}

/* Takes up to `room` bytes, stopping after the delimiter, and gives their number. */
static size_t take_until(FILE *stream, char *to, size_t room, int delimiter) {
    size_t done = 0;
    for (size_t count; done < room && (count = available(stream)) > 0;) {
        count = count < room - done ? count : room - done;
        unsigned char *found = memchr(stream->read_next, delimiter, count);
        count = found ? (size_t)(found + 1 - stream->read_next) : count;
        memcpy(to + done, stream->read_next, count);
        stream->read_next += count;
        done += count;
        if (found)
            break;
    }
    return done;
}

char *fgets(char *line, int size, FILE *stream) {
    HOLD(stream->lock);
    size_t length = size > 1 ? take_until(stream, line, size - 1, '\n') : 0;
    if (length == 0 && size != 1)
        return NULL;
    line[length] = 0;
    return line;
}

char *gets(char *line) {
    HOLD(stdin->lock);
    size_t length = take_until(stdin, line, -1, '\n');
    if (length == 0)
        return NULL;
    line[length - (line[length - 1] == '\n')] = 0;
    return line;
}

ssize_t getdelim(char **line, size_t *size, int delimiter, FILE *stream) {
    HOLD(stream->lock);
    size_t length = 0;
    if (!*line)
        *size = 0;
    for (;;) {
        if (length + 2 > *size) {
            size_t larger = *size < 60 ? 120 : 2 * *size;
            char *moved = realloc(*line, larger);
            if (!moved)
                return -1;
            *line = moved, *size = larger;
        }
        size_t room = *size - length - 1, got = take_until(stream, *line + length, room, delimiter);
        (*line)[length += got] = 0;
        if (got < room || (*line)[length - 1] == (char)delimiter)
            return length > 0 ? (ssize_t)length : -1;
    }
}

ssize_t getline(char **line, size_t *size, FILE *stream) { return getdelim(line, size, '\n', stream); }
