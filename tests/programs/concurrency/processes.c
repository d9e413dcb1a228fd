/* Children, pipes, groups and timers. What this prints does not depend on the interleaving. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t caught, sender;

static void note(int number, siginfo_t *info, void *context) { (void)context, caught = number, sender = info->si_pid; }

static void handle(int number, int flags) {
    sigaction(number, &(struct sigaction){.sa_sigaction = note, .sa_flags = SA_SIGINFO | flags}, NULL);
}

static void report(const char *what, pid_t child, int options) {
    int status = 0;
    if (waitpid(child, &status, options) <= 0)
        printf("%s: %s\n", what, strerror(errno));
    else if (WIFEXITED(status))
        printf("%s: exited %d\n", what, WEXITSTATUS(status));
    else if (WIFSIGNALED(status))
        printf("%s: killed %d\n", what, WTERMSIG(status));
    else
        printf("%s: stopped %d, continued %d\n", what, WIFSTOPPED(status) ? WSTOPSIG(status) : 0, WIFCONTINUED(status));
}

static void memory(void) {
    struct { sem_t ready; int value; } *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int *private = malloc(sizeof *private);
    *private = 1;
    sem_init(&shared->ready, 1, 0);
    pid_t parent = getpid(), child = fork();
    if (child == 0) {
        usleep(1000);
        shared->value = 40 + ++*private;
        sem_post(&shared->ready);
        free(private);
        exit(getppid() == parent);
    }
    sem_wait(&shared->ready);
    printf("shared %d, private %d\n", shared->value, *private);
    report("copy", child, 0), report("none left", -1, 0);
    free(private);
}

static void pipes(void) {
    static char much[100000];
    int ends[2];
    pipe(ends);
    pid_t child = fork();
    if (child == 0) {
        memset(much, 1, sizeof much);
        struct iovec parts[] = {{much, 70000}, {much, 90000}};
        _exit(write(ends[1], much, sizeof much) == sizeof much && writev(ends[1], parts, 2) == 160000);
    }
    close(ends[1]);
    struct pollfd input = {ends[0], POLLIN, 0};
    printf("poll %d\n", poll(&input, 1, -1));
    long sum = 0;
    for (long got; (got = read(ends[0], much, 5000)) > 0;)
        while (got > 0)
            sum += much[--got];
    printf("piped %ld\n", sum), report("writer", child, 0), close(ends[0]);

    pipe(ends);
    fd_set set;
    FD_ZERO(&set);
    FD_SET(ends[0], &set);
    int ready = select(ends[0] + 1, &set, NULL, NULL, &(struct timeval){0, 2000});
    printf("select %d %d\n", ready, FD_ISSET(ends[0], &set));
    handle(SIGALRM, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    printf("interrupted %d", read(ends[0], much, 1) < 0 && errno == EINTR);
    struct timespec rest = {5, 0};
    printf(" %d\n", nanosleep(&rest, &rest) < 0 && rest.tv_sec == 4);
    handle(SIGALRM, SA_RESTART);
    if ((child = fork()) == 0)
        usleep(20000), _exit(write(ends[1], "x", 1));
    printf("restarted %d\n", (int)read(ends[0], much, 1)), report("late writer", child, 0);
    alarm(9);
    printf("alarm %u\n", alarm(0));
    close(ends[0]);
    if ((child = fork()) == 0)
        _exit(write(ends[1], "x", 1));
    report("broken pipe", child, 0), close(ends[1]);
}

static void jobs(void) {
    sigset_t children, usual;
    sigemptyset(&children), sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, &usual);
    handle(SIGCHLD, SA_RESTART), caught = 0;
    pid_t leader = fork();
    if (leader == 0)
        for (;;)
            pause();
    pid_t second = fork();
    if (second == 0)
        for (;;)
            caught = 0;
    setpgid(leader, leader), setpgid(second, leader);
    printf("group %d %d\n", getpgid(second) == leader, getpgrp() != leader);
    kill(leader, SIGSTOP);
    while (!caught)
        sigsuspend(&usual);
    printf("told %d %d\n", caught, sender == leader), report("leader", leader, WUNTRACED);
    kill(-leader, SIGCONT), report("leader", leader, WCONTINUED);
    kill(second, SIGTSTP), report("second", -leader, WUNTRACED);
    killpg(leader, SIGTERM), report("leader", leader, 0);
    kill(second, SIGKILL), report("second", second, 0);
    signal(SIGCHLD, SIG_DFL), sigprocmask(SIG_SETMASK, &usual, NULL);
}

static void programs(void) {
    int kept = open("/dev/null", O_RDONLY), closed = open("/dev/null", O_RDONLY | O_CLOEXEC);
    char numbers[20];
    sprintf(numbers, "%d %d", kept, closed);
    printf("missing %d\n", execl("./missing", "missing", (char *)NULL) < 0 && errno == ENOENT);
    pid_t child = fork();
    if (child == 0)
        execle("/proc/self/exe", "again", numbers, (char *)NULL, (char *[]){"WORD=given", NULL}), _exit(99);
    report("exec", child, 0);
}

static void locks(void) {
    char name[] = "/tmp/lockXXXXXX";
    int file = mkstemp(name);
    struct flock lock = {.l_type = F_WRLCK, .l_start = 10, .l_len = 5};
    fcntl(file, F_SETLK, &lock), unlink(name);
    pid_t child = fork();
    if (child == 0)
        _exit(fcntl(file, F_SETLK, &lock) < 0 && (lock.l_start = 15, fcntl(file, F_SETLK, &lock) == 0));
    report("lock", child, 0), close(file);
}

static void timers(void) {
    timer_t timer;
    sigset_t set;
    siginfo_t info;
    sigemptyset(&set), sigaddset(&set, SIGUSR2), sigprocmask(SIG_BLOCK, &set, NULL);
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2, .sigev_value.sival_int = 77}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL);
    int number = sigwaitinfo(&set, &info);
    printf("timer %d %d %d\n", number, info.si_value.sival_int, timer_delete(timer));
    handle(SIGVTALRM, 0), caught = 0;
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
    while (!caught)
        continue;
    printf("busy until %d\n", caught);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    if (argc > 1) {
        int kept, closed;
        sscanf(argv[1], "%d %d", &kept, &closed);
        printf("%s %s, open %d %d\n", argv[0], getenv("WORD"), fcntl(kept, F_GETFD), fcntl(closed, F_GETFD));
        return 3;
    }
    memory(), pipes(), jobs(), programs(), locks(), timers();
    /* A child that is not waited for still gets its say. */
    if (fork() == 0)
        usleep(20000), puts("orphan");
}
