/* Calls that cross between interpreted code and the library's machine code, in both directions. */
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct flags { unsigned ready : 1, count : 5; };
struct mixed { float x; int n; };
struct large { long words[5]; };

static jmp_buf escape;
static _Thread_local int per_thread = 40;
static volatile sig_atomic_t caught;

__attribute__((weak)) int replaceable(void) { return 1; }
__attribute__((constructor)) static void before(void) { puts("before"); }
static void after(void) { puts("after"); }
static void on_signal(int number) { caught = number; }

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static int give_up(const void *a, const void *b) { longjmp(escape, 3); }

static void say(const char *format, ...) {
    va_list list;
    va_start(list, format);
    vprintf(format, list);
    va_end(list);
}

static struct mixed total(int count, ...) {
    struct mixed sum = {0, 0};
    va_list list;
    va_start(list, count);
    while (count--) {
        sum.x += va_arg(list, long double);
        sum.n += va_arg(list, struct large).words[4];
    }
    va_end(list);
    return sum;
}

int main(void) {
    int values[] = {5, 3, 9, 1}, parsed;
    atexit(after);
    qsort(values, 4, sizeof *values, ascending);
    if (setjmp(escape) == 0)
        qsort(values, 4, sizeof *values, give_up);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    sscanf("-1431655766", "%d", &parsed);

    struct flags flags;
    flags.count = 21;
    struct large large = {{1, 2, 3, 4, 5}};
    struct mixed sum = total(2, 1.5L, large, 2.25L, large);
    char *copy = strcpy(malloc(4), "abc");
    copy = strcat(realloc(copy, 7), "def");
    say("%d %d %d %d %s\n", values[0], caught, parsed, flags.count, copy);
    say("%g %d %g %Lg %d\n", sum.x, sum.n, sqrt(sum.n), strtold("0.1", 0), div(47, 10).rem);
    say("%d %d %ld\n", per_thread += 2, replaceable(), (long)clock());
    free(copy);
    return 7;
}
