/* What shell.c runs. It waits for a child that spins, or sends its own group a signal. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc > 1)
        return kill(-getpid(), atoi(argv[1])) + 5;
    if (fork() == 0) {
        puts("spinning"), fflush(stdout);
        for (;;)
            usleep(1000);
    }
    wait(NULL);
}
