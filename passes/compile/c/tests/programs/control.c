// Jumps, and what has to happen on the way: cleanups, and freeing variable-length arrays.
#include "check.h"

static int trail;
static void mark(int *digit) { trail = trail * 10 + *digit; }
#define GUARD(name, digit) int name __attribute__((cleanup(mark))) = digit

static int cleanups(int how) {
    GUARD(a, 1);
    for (int i = 0; i < 2; i++) {
        GUARD(b, 2);
        if (how == 0) continue;
        if (how == 1) break;
        GUARD(c, 3);
        if (how == 2) goto out;
        return trail;
    }
out:
    return ({ GUARD(d, 4); trail; });
}

static int reuses_stack(int n) {
    char *first = 0;
    int rounds = 0;
again:;
    char space[n];
    if (!first) first = space;
    if (++rounds < 1000) goto again;
    return first == space;
}

static int interpret(const char *code) {
    static const int steps[] = { &&stop - &&stop, &&add - &&stop, &&twice - &&stop };
    int total = 0;
    goto *(&&stop + steps[*code++ - '0']);
add:
    total++;
    goto *(&&stop + steps[*code++ - '0']);
twice:
    total *= 2;
    goto *(&&stop + steps[*code++ - '0']);
stop:
    return total;
}

static int into_dead_code(long long x) {
    switch (x) {
        if (0) {
        case -5 ... -1: return 1;
        }
        while (0) {
        case 1ll << 40: x++;
        }
        do {
        default: x += 2;
            continue;
        } while (0);
    }
    return x & 7;
}

static int old_style(c, f) char c; float f; { return c + f; }

static int sum(int rows, int columns, int matrix[rows][columns++]) {
    return matrix[rows - 1][1] + sizeof *matrix + columns;
}

int main(void) {
    const int expected[][2] = { { 22, 2241 }, { 2, 241 }, { 32, 3241 }, { 0, 321 } };
    for (int how = 0; how < 4; how++) {
        trail = 0;
        CHECK(cleanups(how) == expected[how][0] && trail == expected[how][1]);
    }
    CHECK(reuses_stack(100) && interpret("11210") == 5);
    CHECK(into_dead_code(-3) == 1 && into_dead_code(1ll << 40) == 3 && into_dead_code(0) == 2);
    CHECK(old_style(257, 2.5) == 3 && sum(2, 3, (int[][3]){ { 0 }, { 4, 5, 6 } }) == 21);

    int x = 0;
    CHECK(({ x++; x; }) + ({ x++; x; }) == 3);
    CHECK((x++ ?: 9) == 2 && x == 3);
    CHECK(({ __label__ done; goto done; done: 1; }) + ({ __label__ done; goto done; done: 2; }) == 3);
    __auto_type once = ({ twice: x++; });
    CHECK(once == 3 && x == 4);
    x = 3;
    trail = 5;
    trail += (mark(&x), 1);
    CHECK(trail == 54);
}
