// GNU C's nested functions, jumps between frames, and structs of variable length.
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include "check.h"

struct triple { long a, b, c; };

static void variables(int n, struct triple given) {
    int total = 0, row[n];
    auto int is_odd(int);
    int is_even(int k) { return k == 0 || is_odd(k - 1); }
    int is_odd(int k) { total++; return k != 0 && is_even(k - 1); }
    struct triple outer(int step) {
        int inner(int i) { return row[i] = i * step + total + (int)sizeof row; }
        return (struct triple){ inner(0), inner(n - 1), given.c++ };
    }
    int sum(int count, ...) {
        va_list list;
        va_start(list, count);
        while (count--) total += va_arg(list, int);
        va_end(list);
        return total;
    }
    CHECK(is_even(6) && total == 3);
    struct triple made = outer(10);
    CHECK(made.a == 3 + 4 * n && made.b == row[n - 1] && made.c == 7 && given.c == 8);
    CHECK(sum(2, 10, 20) == 33);
    for (int i = 0; i < 3; i++) {
        int own[8], other[8];
        void fill(void) { own[7] = i; }
        int read(void) { return own[7]; }
        fill();
        for (int k = 0; k < 8; k++) ((volatile int *)other)[k] = -1;
        CHECK(read() == i);
    }
}

// Knuth's test: each pointer must keep the call that made it.
static int man_or_boy(int k, int (*x1)(void), int (*x2)(void), int (*x3)(void), int (*x4)(void), int (*x5)(void)) {
    int b(void) { return man_or_boy(--k, b, x1, x2, x3, x4); }
    return k <= 0 ? x4() + x5() : b();
}

static void pointers(void) {
    int one(void) { return 1; }
    int minus_one(void) { return -1; }
    int zero(void) { return 0; }
    CHECK(man_or_boy(4, one, minus_one, minus_one, one, zero) == 1);
    int sign = -1, numbers[] = { 2, 3, 1 };
    int compare(const void *a, const void *b) { return sign * (*(const int *)a - *(const int *)b); }
    qsort(numbers, 3, sizeof *numbers, compare);
    CHECK(numbers[0] == 3 && numbers[2] == 1);
}

static int search(int wanted) {
    __label__ found, missing;
    int tried = 0;
    void visit(int i) {
        if (i == wanted) goto found;
        if (i == 5) goto missing;
    }
    for (int i = 0;; i++) {
        tried += 2;
        visit(i);
    }
found:
    return tried;
missing:
    return -tried;
}

static void *buffer[5];
__attribute__((noinline)) static void leave(void) { __builtin_longjmp(buffer, 1); }

static int jumps(void) {
    int state = 1;
    if (__builtin_setjmp(buffer)) return state;
    state = 2;
    leave();
    return 0;
}

static void records(int n) {
    struct varying { char name[n]; long count; short flags : 5, more : 7; int last[n + 1]; } items[2];
    struct fixed { char name[3]; long count; short flags : 5, more : 7; int last[4]; };
    union either { char bytes[n * 7]; int word; };
    n = 99;
    CHECK(sizeof items == 2 * sizeof(struct fixed) && sizeof(union either) == 24);
    CHECK(offsetof(struct varying, last[2]) == offsetof(struct fixed, last[2]));
    struct varying *second = items + 1;
    second->name[2] = 'c', second->count = 5, second->flags = -3, second->more = 9, second->last[3] = 8;
    struct fixed copy;
    __builtin_memcpy(&copy, second, sizeof *second);
    CHECK(copy.name[2] == 'c' && copy.count == 5 && copy.flags == -3 && copy.more == 9 && copy.last[3] == 8);
}

static int absent(void) __attribute__((weakref("nowhere")));
static int present(int) __attribute__((weakref, alias("search")));

int main(void) {
    variables(3, (struct triple){ 5, 6, 7 });
    // More often than there are thunks.
    for (int i = 0; i < 100; i++) pointers();
    CHECK(search(2) == 6 && search(9) == -12 && jumps() == 2);
    records(3);
    CHECK(!absent && present(0) == 2);
}
