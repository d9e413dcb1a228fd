/* Calls that name files, map them and send signals, against Linux itself. */
#define _GNU_SOURCE
#include "random.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PICK(...) ((const char *[]){__VA_ARGS__})[below(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))]
#define TRY(call) (errno = 0, printf("%s: %s\n", #call, (long)(call) < 0 ? strerror(errno) : "ok"))

static int opened(int descriptor) { return descriptor < 0 ? -1 : close(descriptor); }

static int mode_of(const char *path) {
    struct stat status;
    return lstat(path, &status) < 0 ? -1 : (int)status.st_mode;
}

/* At most one `..`, and none in a link, so that no path leaves the folder. */
static void random_path(char *path) {
    strcpy(path, PICK("a", "b", "c"));
    strcat(path, PICK("", "", "", "", "/", "/", "//", "/.", "/..", "/./", "/a", "/b", "/a/"));
}

static void random_call(void) {
    char path[16], other[16];
    struct stat status;
    random_path(path), random_path(other);
    printf("%s %s ", path, other);
    switch (below(13)) {
    case 0: TRY(mkdir(path, 0777)); break;
    case 1: TRY(rmdir(path)); break;
    case 2: TRY(unlink(path)); break;
    case 3: TRY(rename(path, other)); break;
    case 4: TRY(link(path, other)); break;
    case 5: TRY(symlink(PICK("a", "b/", "c", "a/b"), path)); break;
    case 6: TRY(opened(open(path, O_WRONLY | O_CREAT, 0666))); break;
    case 7: TRY(opened(open(path, O_WRONLY | O_CREAT | O_EXCL, 0666))); break;
    case 8: TRY(opened(open(path, O_RDONLY | O_NOFOLLOW))); break;
    case 9: TRY(stat(path, &status)); break;
    case 10: TRY(readlink(path, other, sizeof other)); break;
    case 11: TRY(truncate(path, 0)); break;
    default: printf("%o\n", mode_of(path));
    }
}

static void folders_that_move(void) {
    char name[4096];
    mkdir("old", 0777), mkdir("old/inner", 0777), opened(creat("old/inner/x", 0666));
    int folder = open("old/inner", O_RDONLY), copy = dup(folder);
    TRY(rename("old", "new"));
    mkdir("old", 0777), mkdir("old/inner", 0777);
    TRY(opened(openat(copy, "x", O_RDONLY)));
    TRY(opened(openat(folder, "y", O_WRONLY | O_CREAT, 0666)));
    TRY(access("new/inner/y", F_OK));
    TRY(chdir("old/inner"));
    TRY(rename("../inner", "../renamed"));
    puts(strrchr(getcwd(name, sizeof name), '/'));
    TRY(rmdir("."));
    TRY(rmdir("../renamed"));
    TRY(mkdir("../renamed", 0777));
    TRY(getcwd(name, sizeof name) ? 0 : -1);
    TRY(creat("z", 0666));
    TRY(chdir("../.."));
    TRY(rmdir("old/renamed"));
}

static void masks(void) {
    opened(creat("kept", 0600));
    for (int mask = 0; mask < 0100; mask += 011) {
        char name[8];
        umask(mask);
        sprintf(name, "f%o", mask), opened(creat(name, 0666)), printf("%o ", mode_of(name));
        sprintf(name, "d%o", mask), mkdir(name, 0777), printf("%o ", mode_of(name));
        opened(creat("kept", 0666)), printf("%o %o\n", mode_of("kept"), umask(mask));
    }
}

static void shared_mappings(void) {
    int file = open("shared", O_RDWR | O_CREAT, 0666), reader = open("shared", O_RDONLY);
    char text[4] = "";
    write(file, "old", 3);
    char *one = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    volatile char *other = mmap(NULL, 3 * 4096, PROT_READ, MAP_SHARED, reader, 0);
    pwrite(file, "new", 3, 0);
    printf("%.3s %c\n", one, other[0]);
    memcpy(one, "map", 3);
    TRY(msync(one, 4096, MS_SYNC));
    pread(reader, text, 3, 0);
    printf("%s %c\n", text, other[1]);
    pwrite(file, "far", 3, 2 * 4096);
    printf("%c %d\n", other[2 * 4096], other[4096]);
    TRY(mprotect((char *)other, 4096, PROT_READ | PROT_WRITE));
    TRY(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, reader, 0) == MAP_FAILED ? -1 : 0);
    ftruncate(file, 1), ftruncate(file, 5 * 4096), pwrite(file, "end", 3, 4 * 4096);
    printf("%c %d %d\n", other[0], other[1], other[2 * 4096]);
    munmap((char *)other, 4096);
    one = mremap(one, 3 * 4096, 5 * 4096, MREMAP_MAYMOVE);
    one[4096] = '!';
    madvise(one, 2 * 4096, MADV_DONTNEED);
    printf("%c %s %c\n", other[4096], one + 4 * 4096, one[0]);

    char *room = mmap(NULL, 4 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | MAP_STACK, -1, 0);
    room[0] = 'r';
    char *moved = mremap(room, 4096, 2 * 4096, MREMAP_MAYMOVE | MREMAP_FIXED, room + 2 * 4096);
    printf("%d %c\n", (int)(moved - room), moved[0]);
}

static void on_signal(int number, siginfo_t *information, void *context) {
    printf("%d %d %d\n", number, information->si_code, information->si_pid == getpid());
}

int main(int count, char **arguments) {
    char name[16];
    umask(022);
#ifndef __GLIBC__
    /* glibc's build is run in a new folder. The sandbox has one of its own. */
    chdir("/tmp");
#endif
    for (int round = 0; round < (count > 1 ? atoi(arguments[1]) : 20); round++) {
        sprintf(name, "%d", round), mkdir(name, 0777), chdir(name);
        for (int turn = 0; turn < 60; turn++)
            random_call();
        chdir("..");
    }
    folders_that_move();
    masks();
    shared_mappings();
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
    raise(SIGUSR1), kill(getpid(), SIGUSR1);
}
