/* Reading directories. */
#include "system_call.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>

struct __directory {
    int file;
    long next, end;
    /* Records have different lengths; these only give the buffer its size and alignment. */
    struct dirent records[16];
};

DIR *fdopendir(int file) {
    DIR *directory = calloc(1, sizeof *directory);
    if (directory)
        directory->file = file;
    return directory;
}

DIR *opendir(const char *path) {
    int file = CALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = file < 0 ? NULL : fdopendir(file);
    if (file >= 0 && !directory)
        RAW_CALL(SYS_close, file);
    return directory;
}

struct dirent *readdir(DIR *directory) {
    if (directory->next >= directory->end) {
        directory->next = 0;
        /* One record is kept spare, so that the last can be copied as a whole `struct dirent`. */
        size_t room = sizeof directory->records - sizeof(struct dirent);
        directory->end = CALL(SYS_getdents64, directory->file, directory->records, room);
        if (directory->end <= 0)
            return NULL;
    }
    struct dirent *entry = (struct dirent *)((char *)directory->records + directory->next);
    directory->next += entry->d_reclen;
    return entry;
}

void rewinddir(DIR *directory) {
    __seek(directory->file, 0, SEEK_SET);
    directory->next = directory->end = 0;
}

int closedir(DIR *directory) {
    int file = directory->file;
    free(directory);
    return CALL(SYS_close, file);
}

int dirfd(DIR *directory) { return directory->file; }
