/* POSIX's calls on open files. */
#include "system_call.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

/* The one optional argument after `last`. Reading one that was not passed is harmless, because
   it would be in a register. */
#define OPTIONAL(last) \
    __extension__({ \
        va_list arguments; \
        va_start(arguments, last); \
        long value = va_arg(arguments, long); \
        va_end(arguments); \
        value; \
    })

int open(const char *path, int flags, ...) {
    return CALL(SYS_openat, AT_FDCWD, path, flags, flags & O_CREAT ? OPTIONAL(flags) : 0);
}

int openat(int directory, const char *path, int flags, ...) {
    return CALL(SYS_openat, directory, path, flags, flags & O_CREAT ? OPTIONAL(flags) : 0);
}

int creat(const char *path, mode_t mode) {
    return CALL(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

int close(int file) { return CALL(SYS_close, file); }
int fcntl(int file, int command, ...) { return CALL(SYS_fcntl, file, command, OPTIONAL(command)); }
int ioctl(int file, unsigned long request, ...) { return CALL(SYS_ioctl, file, request, OPTIONAL(request)); }
int flock(int file, int operation) { return CALL(SYS_flock, file, operation); }
int isatty(int file) { return __checked(__query_terminal(file)) == 0; }
int pipe(int files[2]) { return CALL(SYS_pipe2, files, 0); }
int pipe2(int files[2], int flags) { return CALL(SYS_pipe2, files, flags); }
int dup(int file) { return CALL(SYS_dup, file); }

int dup2(int file, int copy) {
    if (file == copy)
        return CALL(SYS_fcntl, file, F_GETFD) < 0 ? -1 : file;
    return CALL(SYS_dup3, file, copy, 0);
}

ssize_t read(int file, void *bytes, size_t count) { return WAIT(SYS_read, file, bytes, count); }
ssize_t write(int file, const void *bytes, size_t count) { return WAIT(SYS_write, file, bytes, count); }
ssize_t readv(int file, const struct iovec *parts, int count) { return WAIT(SYS_readv, file, parts, count); }
ssize_t writev(int file, const struct iovec *parts, int count) { return WAIT(SYS_writev, file, parts, count); }

ssize_t pread(int file, void *bytes, size_t count, off_t offset) {
    return CALL(SYS_pread64, file, bytes, count, OFFSET(offset));
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) {
    return CALL(SYS_pwrite64, file, bytes, count, OFFSET(offset));
}

off_t lseek(int file, off_t offset, int whence) { return __seek(file, offset, whence); }
int ftruncate(int file, off_t length) { return CALL(SYS_ftruncate, file, OFFSET(length)); }
int fsync(int file) { return CALL(SYS_fsync, file); }
int fdatasync(int file) { return CALL(SYS_fdatasync, file); }
int fchmod(int file, mode_t mode) { return CALL(SYS_fchmod, file, mode); }
int fchown(int file, uid_t owner, gid_t group) { return CALL(SYS_fchown, file, owner, group); }
int fchdir(int file) { return CALL(SYS_fchdir, file); }

/* The three requests that set a terminal follow the one that reads it. */
int tcgetattr(int file, struct termios *settings) { return CALL(SYS_ioctl, file, TCGETS, settings); }

int tcsetattr(int file, int when, const struct termios *settings) {
    return when < TCSANOW || when > TCSAFLUSH ? __checked(-EINVAL) : CALL(SYS_ioctl, file, TCGETS + 1 + when, settings);
}
