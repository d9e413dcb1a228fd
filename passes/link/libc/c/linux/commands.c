/* Commands for a shell: `/bin/sh`, or if the sandbox has none, the program that SHELL names. */
#include "../stdio/stream.h"
#include "system_call.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

extern char **__environ;

static const char *find_shell(void) {
    const char *shells[] = {"/bin/sh", getenv("SHELL")};
    for (int index = 0; index < 2; index++)
        if (shells[index] && RAW_CALL(SYS_faccessat, AT_FDCWD, shells[index], X_OK) == 0)
            return shells[index];
    return NULL;
}

static void become_shell(const char *shell, const char *command) {
    const char *arguments[] = {"sh", "-c", command, NULL};
    RAW_CALL(SYS_execve, shell, arguments, __environ);
    _Exit(127);
}

static int status_of(pid_t child) {
    int status = -1;
    while (__wait_for(child, &status, 0, NULL) < 0 && errno == EINTR)
        continue;
    return status;
}

/* C17 7.22.4.8 lets `system(NULL)` report that there is no command processor. */
int system(const char *command) {
    const char *shell = find_shell();
    if (!command || !shell)
        return command ? __checked(-ENOSYS) : shell != NULL;
    /* The keys are the command's, and no handler may take its status first. */
    struct sigaction ignore = {.sa_handler = SIG_IGN}, interrupt, quit;
    sigset_t children = (sigset_t)1 << (SIGCHLD - 1), usual = 0;
    sigaction(SIGINT, &ignore, &interrupt);
    sigaction(SIGQUIT, &ignore, &quit);
    sigprocmask(SIG_BLOCK, &children, &usual);
    pid_t child = __fork();
    int status = child > 0 ? status_of(child) : -1;
    sigaction(SIGINT, &interrupt, NULL);
    sigaction(SIGQUIT, &quit, NULL);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    if (child == 0)
        become_shell(shell, command);
    return status;
}

/* A stream of `popen` has its child's number after it. */
#define CHILD_OF(stream) (*(long *)((stream) + 1))

FILE *popen(const char *command, const char *mode) {
    const char *shell = find_shell();
    int ends[2] = {0}, theirs = *mode == 'r';
    if (!shell || (*mode != 'r' && *mode != 'w'))
        return errno = shell ? EINVAL : ENOSYS, NULL;
    if (CALL(SYS_pipe2, ends, O_CLOEXEC) < 0)
        return NULL;
    FILE *stream = __new_stream(&__file_device, theirs ? READABLE : WRITABLE, sizeof(long));
    pid_t child = stream ? __fork() : -1;
    if (child == 0) {
        ends[theirs] == theirs ? RAW_CALL(SYS_fcntl, theirs, F_SETFD, 0) : RAW_CALL(SYS_dup3, ends[theirs], theirs, 0);
        become_shell(shell, command);
    }
    RAW_CALL(SYS_close, ends[theirs]);
    if (!stream)
        return RAW_CALL(SYS_close, ends[!theirs]), NULL;
    stream->descriptor = ends[!theirs];
    CHILD_OF(stream) = child;
    return child < 0 ? (fclose(stream), NULL) : stream;
}

int pclose(FILE *stream) {
    pid_t child = CHILD_OF(stream);
    fclose(stream);
    return status_of(child);
}
