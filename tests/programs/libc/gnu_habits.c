/* What programs for Linux take from glibc without thinking of it as an extension. */
#define _GNU_SOURCE
#include "random.h"

#include <errno.h>
#include <getopt.h>
#include <langinfo.h>
#include <locale.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <wchar.h>

static void read_options(void) {
    static char *const choices[] = {
        "-a", "-b", "-bx", "-ab", "-c", "-cy", "-z", "-az", "-", "--", "one", "two", "--al", "--alph", "--alps", "--beta=3",
        "--beta", "--opt", "--opt=1", "--flag", "--no", "--alpha=1", "-alpha", "-be",
    };
    static int flag;
    static const struct option longs[] = {
        {"alpha", no_argument, NULL, 'a'}, {"alps", required_argument, NULL, 'p'}, {"beta", required_argument, NULL, 'b'},
        {"opt", optional_argument, NULL, 'o'}, {"flag", no_argument, &flag, 7}, {0},
    };
    const char *letters = (const char *[]){"ab:c::", ":ab:c::", "+ab:", "-ab:"}[below(4)];
    char *words[8] = {"tool"};
    int count = 1 + below(7), style = below(3), index = -1, option;
    for (int at = 1; at < count; at++)
        words[at] = choices[below(sizeof choices / sizeof *choices)];
    optind = 0;
    while ((option = style ? (style == 1 ? getopt_long : getopt_long_only)(count, words, letters, longs, &index) : getopt(count, words, letters)) != -1)
        printf("%d %s %d %d %d, ", option, optarg ? optarg : "none", optind, option == '?' || option == ':' ? optopt : 0, index);
    printf("%s %d %d %d", letters, style, flag, optind);
    for (int at = 1; at < count; at++)
        printf(" %s", words[at]);
    puts("");
}

static sigjmp_buf after_fault;

static void on_fault(int number, siginfo_t *information, void *context) {
    printf("%s %d\n", strsignal(number), information->si_code == SEGV_MAPERR);
    siglongjmp(after_fault, 1);
}

int main(int count, char **arguments) {
    setvbuf(stdout, NULL, _IONBF, 0);
    dup2(1, 2);
    printf("%d %d %d\n", optind, opterr, optopt);
    for (int turn = count > 1 ? atoi(arguments[1]) : 150; turn--;)
        read_options();

    errno = ENOENT;
    printf("%m|%.4m|%30m|%S|%C|%Zu|%Id\n", L"wide", L'x', sizeof(int), 4);
    int first, second;
    void *pointer = &first;
    wchar_t wide[8];
    printf("%d", sscanf("1 2 (nil) ab c", "%2$d %1$'d %3$p %4$S %5$C", &first, &second, &pointer, wide, wide + 5));
    printf(" %d %d %p %ls %lc\n", first, second, pointer, wide, wide[5]);

    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    if (!sigsetjmp(after_fault, 1))
        *(volatile int *)8 = 0;

    unsigned seed = 1;
    unsigned short parts[7] = {1, 2, 3, 4, 5, 6, 7};
    for (int turn = 0; turn < 4; turn++) {
        printf("%d %.15f", rand_r(&seed), drand48());
        printf(" %ld", lrand48());
        printf(" %ld %ld\n", mrand48(), jrand48(parts));
        turn == 0 ? srand48(-5) : turn == 1 ? lcong48(parts) : (void)printf("%d\n", seed48(parts)[1]);
    }
    for (int number = 0; number <= 65; number++)
        puts(strsignal(number));
    for (int turn = 0; turn < 4000; turn++) {
        char names[2][6] = {0};
        for (int at = 0; at < 10; at++)
            names[at % 2][at / 2] = "00019a."[below(8)];
        int order = strverscmp(names[0], names[1]);
        absorb(&(int){(order > 0) - (order < 0)}, sizeof(int));
    }
    report("strverscmp");
    puts(nl_langinfo(CODESET));
    printf("%x %x %x %x %d %d %d %d %d %d %d\n", MAP_POPULATE, MAP_STACK, MAP_FIXED_NOREPLACE, MREMAP_FIXED, MADV_FREE, SEGV_ACCERR,
           FPE_FLTSUB, ILL_BADSTK, BUS_OBJERR, CLD_CONTINUED, SI_TKILL);
}
