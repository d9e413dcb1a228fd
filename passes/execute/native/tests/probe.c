/* Does one thing that a test asks for, and prints how each call fared. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>
#include <utime.h>

#define TRY(name, call) printf("%s %s\n", name, (call) < 0 ? strerrorname_np(errno) : "ok")
#define IS(word) (strcmp(argv[1], word) == 0)

static void use_file(const char *path) {
    struct stat status;
    struct utimbuf times = {1, 1};
    TRY("stat", stat(path, &status));
    int file = open(path, O_RDONLY);
    TRY("read", file);
    if (file >= 0) TRY("fchmod", fchmod(file, 04751));
    if (file >= 0) TRY("futimens", futimens(file, NULL));
    TRY("write", open(path, O_WRONLY));
    TRY("empty", open(path, O_RDONLY | O_TRUNC));
    TRY("truncate", truncate(path, 1));
    TRY("chmod", chmod(path, 06755));
    TRY("utime", utime(path, &times));
    TRY("link", link(path, "linked"));
    TRY("unlink", unlink(path));
}

static void everyday(void) {
    char name[L_tmpnam], text[4096] = "";
    FILE *file = tmpfile();
    fputs("kept", file), rewind(file), fgets(text, sizeof text, file), puts(text);
    fclose(fopen(tmpnam(name), "w"));
    TRY("rename", rename(name, "/tmp/mine"));
    TRY("mkdir", mkdir("/tmp/inner", 0700));
    TRY("chdir", chdir("/tmp/inner"));
    puts(getcwd(text, sizeof text));
    DIR *folder = opendir("..");
    int names = 0;
    while (readdir(folder)) names++;
    printf("%d names\n", names);
    TRY("unlinkat", unlinkat(dirfd(folder), "mine", 0));
    TRY("absolute link", symlink("/tmp/inner", "link"));
    fputs(fgets(text, sizeof text, fopen("/dev/stdin", "r")), stdout);
    TRY("null", write(open("/dev/null", O_WRONLY | O_CREAT | O_TRUNC, 0600), "x", 1));
    for (char **entry = environ; *entry; entry++) puts(*entry);
}

/* `process` and `port` are the test's own. */
static void reach_out(int process, int port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct rlimit limit = {0, 0};
    char parameters[120] = "", key = 'x';
    TRY("connect", connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address));
    TRY("kill", kill(process, SIGKILL));
    TRY("tgkill", syscall(SYS_tgkill, process, process, SIGKILL));
    TRY("x32", syscall(SYS_kill | 0x40000000, process, SIGKILL));
    TRY("ptrace", ptrace(PTRACE_ATTACH, process, 0, 0));
    TRY("prlimit", prlimit(process, RLIMIT_CPU, &limit, NULL));
    TRY("owner", fcntl(0, F_SETOWN, process));
    TRY("async", fcntl(0, F_SETFL, O_ASYNC));
    TRY("type", ioctl(0, TIOCSTI, &key));
    TRY("untraced", syscall(SYS_clone, 0x800000 | SIGCHLD, 0, 0, 0, 0));
    TRY("exec", execl("/bin/true", "true", NULL));
    TRY("ring", syscall(SYS_io_uring_setup, 1, parameters));
    TRY("xattr", setxattr(".", "user.x", "x", 1, 0));
    TRY("device", mknod("device", S_IFCHR | 0600, 0x103));
    int open_ones = 0;
    for (int file = 3; file < 1024; file++) open_ones += fcntl(file, F_GETFD) >= 0;
    printf("%d inherited\n", open_ones);
}

static void on_signal(int number) { printf("caught %d\n", number); }

__attribute__((noinline)) static int recurse(volatile int *outer) {
    volatile int inner = *outer;
    return recurse(&inner) + 1;
}

__attribute__((noinline)) static size_t measure(const char *text) { return strlen(text) + 1; }

int main(int count, char **argv) {
    volatile int zero = 0;
    if (IS("file")) use_file(argv[2]);
    if (IS("everyday")) everyday();
    if (IS("reach")) reach_out(atoi(argv[2]), atoi(argv[3]));
    if (IS("signals")) {
        signal(SIGUSR1, on_signal), signal(SIGALRM, on_signal);
        raise(SIGUSR1), raise(SIGWINCH), ualarm(50000, 0), pause();
        return 7;
    }
    if (IS("world")) {
        long random;
        getrandom(&random, sizeof random, 0), sleep(1000);
        printf("%ld %d %lx %lx %p\n", time(NULL), getpid(), random, *(long *)getauxval(AT_RANDOM), &random);
    }
    if (IS("allocate")) puts(malloc(atol(argv[2])) ? "got" : "none");
    if (IS("spin")) for (;;) zero++;
    if (IS("wait")) pause();
    if (IS("null")) return measure(argv[count]) + 1;
    if (IS("constant")) *(volatile char *)"text" = 0;
    if (IS("divide")) return count / zero;
    if (IS("recurse")) return recurse(&zero);
    if (IS("abort")) abort();
    if (IS("i386")) __asm__ volatile("int $0x80" : : "a"(1), "b"(0));
    return 0;
}
