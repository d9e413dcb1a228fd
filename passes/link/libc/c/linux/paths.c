/* The calls that take the name of a file. */
#include "system_call.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int access(const char *path, int mode) { return CALL(SYS_faccessat, AT_FDCWD, path, mode); }
int chdir(const char *path) { return CALL(SYS_chdir, path); }
int chmod(const char *path, mode_t mode) { return CALL(SYS_fchmodat, AT_FDCWD, path, mode); }
int chown(const char *path, uid_t owner, gid_t group) { return CALL(SYS_fchownat, AT_FDCWD, path, owner, group, 0); }
int truncate(const char *path, off_t length) { return CALL(SYS_truncate, path, OFFSET(length)); }
mode_t umask(mode_t mask) { return RAW_CALL(SYS_umask, mask); }

int mkdir(const char *path, mode_t mode) { return CALL(SYS_mkdirat, AT_FDCWD, path, mode); }
int mkdirat(int directory, const char *path, mode_t mode) { return CALL(SYS_mkdirat, directory, path, mode); }
int link(const char *old, const char *new) { return CALL(SYS_linkat, AT_FDCWD, old, AT_FDCWD, new, 0); }
int symlink(const char *target, const char *path) { return CALL(SYS_symlinkat, target, AT_FDCWD, path); }
int rename(const char *old, const char *new) { return CALL(SYS_renameat2, AT_FDCWD, old, AT_FDCWD, new, 0); }

int rmdir(const char *path) { return CALL(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR); }
int unlink(const char *path) { return CALL(SYS_unlinkat, AT_FDCWD, path, 0); }
int unlinkat(int directory, const char *path, int flags) { return CALL(SYS_unlinkat, directory, path, flags); }

int remove(const char *path) {
    long result = RAW_CALL(SYS_unlinkat, AT_FDCWD, path, 0);
    return result == -EISDIR ? CALL(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR) : __checked(result);
}

ssize_t readlink(const char *path, char *target, size_t size) {
    return CALL(SYS_readlinkat, AT_FDCWD, path, target, size);
}

char *getcwd(char *path, size_t size) {
    char own[PATH_MAX];
    if (path)
        return CALL(SYS_getcwd, path, size) < 0 ? NULL : path;
    return CALL(SYS_getcwd, own, sizeof own) < 0 ? NULL : strdup(own);
}

/* Moves components from `pending` to `done`. A link puts its target in front of what is pending. */
char *realpath(const char *path, char *resolved) {
    enum { MAX_LINKS = 40 };
    char done[PATH_MAX] = "", pending[PATH_MAX], target[PATH_MAX];
    if (!*path || strlcpy(pending, path, sizeof pending) >= sizeof pending) {
        errno = *path ? ENAMETOOLONG : ENOENT;
        return NULL;
    }
    if (*path != '/' && CALL(SYS_getcwd, done, sizeof done) < 0)
        return NULL;
    size_t length = done[1] ? strlen(done) : 0;
    int links = 0;
    for (char *name = pending; *(name += strspn(name, "/"));) {
        size_t size = strcspn(name, "/");
        char *rest = name + size;
        if (length + size + 2 > sizeof done) {
            errno = ENAMETOOLONG;
            return NULL;
        }
        done[length] = '/';
        memcpy(done + length + 1, name, size);
        done[length + 1 + size] = 0;
        long count = RAW_CALL(SYS_readlinkat, AT_FDCWD, done, target, sizeof target);
        if (size == 2 && name[0] == '.' && name[1] == '.') {
            while (length > 0 && done[--length] != '/') {}
        } else if (count >= 0) {
            if (++links > MAX_LINKS || count + strlen(rest) >= sizeof pending) {
                errno = links > MAX_LINKS ? ELOOP : ENAMETOOLONG;
                return NULL;
            }
            memmove(pending + count, rest, strlen(rest) + 1);
            rest = memcpy(pending, target, count);
            length = target[0] == '/' ? 0 : length;
        } else if (count != -EINVAL) {
            errno = -count;
            return NULL;
        } else if (size != 1 || name[0] != '.') {
            length += 1 + size;
        }
        name = rest;
    }
    strcpy(done + length, length ? "" : "/");
    return resolved ? strcpy(resolved, done) : strdup(done);
}
