/* The status and the times of files. `statx` is the one call for it that all targets have. */
#include "system_call.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/time.h>
#include <utime.h>

struct statx_time {
    int64_t seconds;
    uint32_t nanoseconds, reserved;
};

struct statx {
    uint32_t mask, block_size;
    uint64_t attributes;
    uint32_t links, owner, group;
    uint16_t mode, reserved;
    uint64_t inode, size, blocks, attributes_mask;
    struct statx_time accessed, born, changed, modified;
    uint32_t special_major, special_minor, major, minor;
    uint64_t spare[14];
};

enum { STATX_BASIC_STATS = 0x7ff };

static dev_t device(dev_t major, dev_t minor) {
    return (major & 0xfff) << 8 | (major >> 12) << 44 | (minor & 0xff) | (minor >> 8) << 20;
}

static int get_status(int directory, const char *path, struct stat *status, int flags) {
    struct statx found;
    if (CALL(SYS_statx, directory, path, flags, STATX_BASIC_STATS, &found) < 0)
        return -1;
    *status = (struct stat){
        .st_dev = device(found.major, found.minor),
        .st_ino = found.inode,
        .st_mode = found.mode,
        .st_nlink = found.links,
        .st_uid = found.owner,
        .st_gid = found.group,
        .st_rdev = device(found.special_major, found.special_minor),
        .st_size = found.size,
        .st_blksize = found.block_size,
        .st_blocks = found.blocks,
        .st_atim = {found.accessed.seconds, found.accessed.nanoseconds},
        .st_mtim = {found.modified.seconds, found.modified.nanoseconds},
        .st_ctim = {found.changed.seconds, found.changed.nanoseconds},
    };
    return 0;
}

int stat(const char *path, struct stat *status) { return get_status(AT_FDCWD, path, status, 0); }
int lstat(const char *path, struct stat *status) { return get_status(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW); }
int fstat(int file, struct stat *status) { return get_status(file, "", status, AT_EMPTY_PATH); }

int fstatat(int directory, const char *path, struct stat *status, int flags) {
    return get_status(directory, path, status, flags);
}

int utimensat(int directory, const char *path, const struct timespec times[2], int flags) {
    struct kernel_time both[2];
    for (int index = 0; times && index < 2; index++)
        both[index] = (struct kernel_time){times[index].tv_sec, times[index].tv_nsec};
    return CALL(SYS_utimensat, directory, path, times ? both : NULL, flags);
}

int futimens(int file, const struct timespec times[2]) { return utimensat(file, NULL, times, 0); }

int utimes(const char *path, const struct timeval times[2]) {
    struct timespec both[2];
    for (int index = 0; times && index < 2; index++)
        both[index] = (struct timespec){times[index].tv_sec, times[index].tv_usec * 1000};
    return utimensat(AT_FDCWD, path, times ? both : NULL, 0);
}

int utime(const char *path, const struct utimbuf *times) {
    return utimensat(AT_FDCWD, path, times ? (struct timespec[]){{times->actime, 0}, {times->modtime, 0}} : NULL, 0);
}
