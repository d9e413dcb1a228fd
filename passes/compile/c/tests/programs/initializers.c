// Designators, overriding, left-out braces and constant addresses, both static and automatic.
#include "check.h"

struct point { int x, y; };
struct shape { char name[4]; struct point corners[2]; union { int whole; char bytes[4]; }; unsigned low : 3, : 2, high : 9; };

#define SHAPES { \
    { "abc", 1, 2, 3, 4, 5, 6, 300 }, \
    [2] = { .corners[1] = { 7, 8 }, .name = "wxyz", .corners[1] = { .y = 9 }, .name[1] = 'X', .high = 1 }, \
    [1].whole = -1, [1].bytes[2] = 2, 3, \
    [3 ... 4].corners[0].y = 5, 6 }

static void check_shapes(const struct shape *s) {
    CHECK(s[0].name[2] == 'c' && s[0].corners[1].y == 4 && s[0].whole == 5 && s[0].low == 6 && s[0].high == 300);
    CHECK(s[1].whole == 0x03020000);
    CHECK(s[2].name[0] == 'w' && s[2].name[1] == 'X' && s[2].name[3] == 'z' && s[2].high == 1);
    CHECK(s[2].corners[1].x == 0 && s[2].corners[1].y == 9);
    CHECK(s[3].corners[0].y == 5 && s[4].corners[0].y == 5 && s[3].corners[1].x == 0 && s[4].corners[1].x == 6);
}

static struct shape shapes[] = SHAPES;
static const int limit = 3;
static const struct point origin = { 4, 5 };
static struct point copies[] = { origin, { .y = limit * 2 } };
static int *inside = &shapes[2].corners[1].y - 1, *literal = (int[]){ 1, 2 } + 1;
static long distance = &shapes[3] - &shapes[1];
static struct { int count; struct point items[]; } flexible = { 2, { { 1, 2 }, { 3 } } }, after = { 9 };
static unsigned short wide[] = u"é😀";

static int calls;
static int next(void) { return ++calls; }

int main(void) {
    struct shape local[] = SHAPES;
    CHECK(sizeof local == sizeof shapes && sizeof shapes == 5 * sizeof *shapes);
    check_shapes(shapes);
    check_shapes(local);
    CHECK(copies[0].y == 5 && copies[1].y == 6 && inside == &shapes[2].corners[1].x && *literal == 2 && distance == 2);
    CHECK(flexible.items[1].x == 3 && flexible.items[1].y == 0 && after.count == 9);
    CHECK(sizeof wide == 8 && wide[0] == 0xe9 && wide[1] == 0xd83d && wide[2] == 0xde00);

    int once[4] = { [1 ... 3] = next() };
    CHECK(calls == 1 && once[0] == 0 && once[3] == 1);
    for (int round = 0; round < 2; round++) {
        char table[40] = { [0 ... 19] = 7 }, text[8] = { "ab" };
        struct point p = { 1, 2 };
        p = (struct point){ p.y, p.x };
        CHECK(table[19]++ == 7 && table[20]++ == 0 && text[7]++ == 0 && p.x == 2 && p.y == 1);
    }
}
