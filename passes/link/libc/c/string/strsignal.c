/* The signals in words, which are glibc's. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const char *const descriptions[] = {
    NULL, "Hangup", "Interrupt", "Quit", "Illegal instruction", "Trace/breakpoint trap", "Aborted", "Bus error",
    "Floating point exception", "Killed", "User defined signal 1", "Segmentation fault", "User defined signal 2",
    "Broken pipe", "Alarm clock", "Terminated", "Stack fault", "Child exited", "Continued", "Stopped (signal)",
    "Stopped", "Stopped (tty input)", "Stopped (tty output)", "Urgent I/O condition", "CPU time limit exceeded",
    "File size limit exceeded", "Virtual timer expired", "Profiling timer expired", "Window changed", "I/O possible",
    "Power failure", "Bad system call",
};

char *strsignal(int number) {
    static char text[32];
    if (number > 0 && number <= SIGSYS)
        return (char *)descriptions[number];
    if (number >= SIGRTMIN && number <= SIGRTMAX)
        sprintf(text, "Real-time signal %d", number - SIGRTMIN);
    else
        sprintf(text, "Unknown signal %d", number);
    return text;
}

void psignal(int number, const char *context) {
    int has_context = context && *context;
    fprintf(stderr, "%s%s%s\n", has_context ? context : "", has_context ? ": " : "", strsignal(number));
}
