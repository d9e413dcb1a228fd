/* Uses the system calls as ordinary programs do, in an empty working directory, and prints what
   it sees. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define SHOW(call) (errno = 0, show(#call, (long)(call)))
static void show(const char *call, long result) {
  printf("%s = %ld%s%s\n", call, result, result < 0 ? ", " : "", result < 0 ? strerror(errno) : "");
}

static void files(void) {
  char text[16] = "";
  struct stat status;
  struct statx extended;
  int file = open("a", O_RDWR | O_CREAT | O_EXCL, 0640);
  SHOW(open("a", O_RDWR | O_CREAT | O_EXCL, 0640));
  SHOW(writev(file, (struct iovec[]){{"one ", 4}, {"two", 3}}, 2));
  SHOW(pwrite(file, "!", 1, 5000000000));
  SHOW(lseek(file, 0, SEEK_END));
  SHOW(ftruncate(file, 6));
  SHOW(pread(file, text, sizeof text, 2));
  puts(text);
  SHOW(fcntl(file, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 2}));
  SHOW(dup2(file, 40));
  SHOW(fcntl(40, F_GETFL) & O_ACCMODE);
  SHOW(close(40));
  SHOW(close(40));
  SHOW(utimensat(AT_FDCWD, "a", (struct timespec[]){{1, 2}, {3, 4}}, 0));
  SHOW(fstat(file, &status));
  SHOW(statx(AT_FDCWD, "a", 0, STATX_BASIC_STATS, &extended));
  printf("%o %ld %ld %ld\n", status.st_mode, status.st_size, status.st_mtime, status.st_mtim.tv_nsec);
  printf("%o %lld %lld\n", extended.stx_mode, extended.stx_size, extended.stx_mtime.tv_sec);
  puts(mmap(0, 6, PROT_READ, MAP_PRIVATE, file, 0));
  SHOW(isatty(file));
  SHOW(read(file, (char *)8, 1) <= 0);
}

static void folders(void) {
  char target[16] = "";
  struct dirent **entries;
  SHOW(mkdir("d", 0755));
  SHOW(mkdir("d/e/", 0755));
  SHOW(mkdir("d", 0755));
  SHOW(rename("a", "d/b"));
  SHOW(symlink("d/e", "link"));
  SHOW(symlink("loop", "loop"));
  SHOW(readlink("link", target, sizeof target));
  SHOW(access("link/../b", R_OK));
  SHOW(open("loop", O_RDONLY));
  SHOW(open("link", O_RDONLY | O_NOFOLLOW));
  SHOW(open("d/b/", O_RDONLY));
  SHOW(open("d/b/c", O_RDONLY));
  SHOW(open("none/../d", O_RDONLY));
  SHOW(open("d", O_WRONLY));
  SHOW(link("d/b", "d/c"));
  SHOW(chmod("d/c", 0600));
  SHOW(rmdir("d"));
  SHOW(chdir("link"));
  puts(strrchr(getcwd(0, 0), '/'));
  puts(strrchr(realpath("../b", 0), '/'));
  for (int i = 0, count = scandir("..", &entries, 0, alphasort); i < count; i++) puts(entries[i]->d_name);
  SHOW(unlink("../b"));
  SHOW(fputs("scratch", tmpfile()) >= 0);
}

static sigjmp_buf recovery;
static char *page;
static void note(int signal) { printf("caught %d\n", signal); }
static void escape(int signal) { siglongjmp(recovery, signal); }
static void repair(int signal, siginfo_t *info, void *context) {
  printf("fault at +%ld\n", (char *)info->si_addr - page);
  mprotect(page, 4096, PROT_READ | PROT_WRITE);
}
static int recurse(volatile int depth) { return recurse(depth + 1) + depth; }

static void signals(void) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGUSR1);
  signal(SIGUSR1, note);
  sigprocmask(SIG_BLOCK, &set, 0);
  SHOW(raise(SIGUSR1));
  SHOW(sigprocmask(SIG_UNBLOCK, &set, 0));

  page = mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = repair, .sa_flags = SA_SIGINFO}, 0);
  SHOW(((volatile char *)page)[12] = 7);

  sigaltstack(&(stack_t){.ss_sp = malloc(65536), .ss_size = 65536}, 0);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = escape, .sa_flags = SA_ONSTACK}, 0);
  if (sigsetjmp(recovery, 1) == 0) recurse(0);
  puts("survived a stack overflow");
}

static void mappings(void) {
  char *buffer = 0;
  long total = 0;
  for (long size = 1; size < 1 << 26; size *= 2) (buffer = realloc(buffer, size))[size - 1] = 1;
  for (long size = 1; size < 1 << 26; size *= 2) total += buffer[size - 1];
  SHOW(total);
  SHOW(malloc(1l << 50) == 0);

  /* Hot code is replaced in each of the three ways that make a new version count. */
  unsigned *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int version = 0; version < 6; version++) {
    if (version % 3 == 2) munmap(code, 4096), mmap(code, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (version % 3 == 1) mprotect(code, 4096, PROT_READ | PROT_WRITE);
    code[0] = 0x513 | version << 20, code[1] = 0x8067; /* li a0, version; ret */
    if (version % 3 == 0) __builtin___clear_cache(code, code + 2);
    else mprotect(code, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    for (int i = 0; i < 1000; i++) total += ((int (*)(void))code)();
    SHOW(total);
  }
}

int main(void) {
  struct timespec before, after;
  clock_gettime(CLOCK_MONOTONIC, &before);
  nanosleep(&(struct timespec){0, 2000000}, 0);
  clock_gettime(CLOCK_MONOTONIC, &after);
  SHOW((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >= 2000000);
  files(), folders(), mappings(), signals();
  return 3;
}
