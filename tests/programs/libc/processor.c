/* What each target's part of the library does for itself. */
#include "random.h"

#include <errno.h>
#include <fenv.h>
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096 };

static int sign(int number) { return (number > 0) - (number < 0); }

/* Two pages between two that cannot be touched. */
static char *fenced(void) {
    char *area = mmap(NULL, 4 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(area + PAGE, 2 * PAGE, PROT_READ | PROT_WRITE);
    return area + PAGE;
}

static void strings_at_the_edges_of_pages(void) {
    char *one = fenced(), *other = fenced();
    for (int round = 0; round < 4000; round++) {
        size_t length = below(round % 4 ? 40 : 200), last = 2 * PAGE - length - 1;
        char *left = one + (round & 1 ? last : below(3)), *right = other + (round & 2 ? last : PAGE - below(99));
        memset(left, 'a', length);
        left[length] = 0;
        memcpy(right, left, length + 1);
        if (length && below(4))
            right[below(length)] = "\0b\377"[below(3)];
        char *found = memchr(right, 'b', length), *next = strchr(right, 0x1ff), *end = memchr(left, 0, SIZE_MAX);
        int results[] = {
            strlen(left), strlen(right), sign(strcmp(left, right)), sign(memcmp(right, left, length + 1)),
            found ? found - right : -1, next ? next - right : -1, end - left,
        };
        absorb(results, sizeof results);
    }
    report("edges");
    for (int round = 0; round < 1500; round++) {
        size_t count = below(round % 8 ? 300 : 5000), room = 2 * PAGE - count, from = below(room + 1);
        size_t to = round % 3 ? (from + room + below(140) - 70) % room : below(room + 1);
        for (int changes = 0; count && changes < 40; changes++)
            one[from + below(count)] = random_bits();
        int is_returned = memmove(one + to, one + from, count) == one + to;
        is_returned &= memcpy(other + from, one + to, count) == other + from;
        is_returned &= memset(other + to, round, count) == other + to;
        absorb(&is_returned, sizeof is_returned);
        absorb(one + (to > 16 ? to - 16 : 0), count);
        absorb(other + to, count);
    }
    absorb(one, 2 * PAGE);
    absorb(other, 2 * PAGE);
    report("blocks");
}

static sigjmp_buf escape;
static volatile int caught;

static void count_signal(int number) { caught += number; }
static void leave(int number) { siglongjmp(escape, number - SIGUSR2); }

static void signals_and_jumps(void) {
    signal(SIGUSR1, count_signal);
    signal(SIGUSR2, leave);
    for (volatile int round = 0; round < 2; round++) {
        raise(SIGUSR1);
        /* The second signal arrives only if the jump has unblocked it. */
        switch (sigsetjmp(escape, 1)) {
        case 0: raise(SIGUSR2); break;
        case 1: caught += 100;
        }
    }
    printf("caught %d\n", caught);
}

static _Thread_local char first = 'x';
static _Thread_local _Alignas(64) long aligned = 7;
static _Thread_local short zeros[3];

static void environment(void) {
    static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
    volatile double one = 1, zero = 0, result;
    volatile long double three = 3, wide;
    for (int index = 0; index < 4; index++) {
        fesetround(modes[index]);
        result = -one / 3, wide = 1 / three;
        printf("%d %a %La %.2La %ld %ld\n", fegetround() == modes[index], result, wide, 0xf.ff8p0L + wide / 9999, lrint(one * 2.5), lrintf(one * -2.5));
        for (int round = 0; round < 500; round++) {
            union { uint64_t halves[2]; _Float128 value; } any = {{random_bits() << below(64), random_bits()}};
            if (round % 4 == 0)
                any.halves[1] = any.halves[1] << 16 >> 16 | (uint64_t[]){0, 0x7ffe, 0x8001}[below(3)] << 48;
            long double narrow = any.value == any.value ? any.value : 0, fused = fmal(narrow, wide, -narrow / 3);
            _Float128 back = narrow;
            absorb(&narrow, LONG_DOUBLE_BYTES);
            absorb(&back, sizeof back);
            absorb(&fused, isnan(fused) ? 0 : LONG_DOUBLE_BYTES);
        }
        report("conversions");
    }
    fenv_t saved;
    feclearexcept(FE_ALL_EXCEPT);
    result = one / zero;
    feholdexcept(&saved);
    wide = LDBL_MAX * three;
    printf("%d", fetestexcept(FE_ALL_EXCEPT) == (FE_OVERFLOW | FE_INEXACT));
    feupdateenv(&saved);
    printf(" %d", fetestexcept(FE_ALL_EXCEPT) == (FE_OVERFLOW | FE_INEXACT | FE_DIVBYZERO));
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_UNDERFLOW);
    printf(" %d", fetestexcept(FE_UNDERFLOW | FE_OVERFLOW) == FE_UNDERFLOW);
    errno = 0;
    result = sqrt(-one);
    printf(" %d %La %a\n", isnan(result) && errno == EDOM, sqrtl(three), sqrtf(one * 2));
    const char *limits[] = {"inf", "-nan", "1e-4950", "0x1p-16382", "0x.ffffffffffffffffffffffffffffffffp-16382", "1e5000", "0x.ffffffffffffffffffffffffffffffffp0"};
    for (int index = 0; index < 7; index++) {
        wide = strtold(limits[index], NULL);
        printf("%La %Lg\n", wide, wide);
        absorb((const void *)&wide, LONG_DOUBLE_BYTES);
    }
    report("limits");
}

int main(void) {
    strings_at_the_edges_of_pages();
    signals_and_jumps();
    zeros[1] = ++first;
    printf("%c %ld %d %d\n", first, aligned, (int)((uintptr_t)&aligned % 64), zeros[2]);
    environment();
}
