/* A shell with job control, which runs one job at a time and passes the terminal's keys on to it.
   It takes a program with one argument, `fg`, or `quit`. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t job, is_running, status;

static void pass_on(int number) {
    if (is_running)
        kill(-job, number);
}

static void reap(int number) {
    int found;
    while (waitpid(-1, &found, WNOHANG | WUNTRACED) > 0)
        status = found, is_running = 0;
    (void)number;
}

int main(void) {
    sigset_t all, usual;
    sigfillset(&all);
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGINT, pass_on), signal(SIGTSTP, pass_on), signal(SIGCHLD, reap);
    puts("ready");
    for (char line[80]; fgets(line, sizeof line, stdin) && strcmp(line, "quit\n") != 0;) {
        char *program = strtok(line, " \n"), *argument = strtok(NULL, " \n");
        sigprocmask(SIG_BLOCK, &all, &usual);
        if (strcmp(program, "fg") == 0) {
            kill(-job, SIGCONT);
            puts("continued");
        } else if ((job = fork()) == 0) {
            setpgid(0, 0);
            sigprocmask(SIG_SETMASK, &usual, NULL);
            execl(program, program, argument, (char *)NULL);
            perror(program);
            _exit(127);
        }
        for (is_running = 1; is_running;)
            sigsuspend(&usual);
        sigprocmask(SIG_SETMASK, &usual, NULL);
        if (WIFSTOPPED(status))
            printf("stopped by %d\n", WSTOPSIG(status));
        else
            printf(WIFEXITED(status) ? "exited with %d\n" : "killed by %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    }
}
