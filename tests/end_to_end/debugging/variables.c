#include <stdio.h>
#include <stdint.h>
#include <stdbool.h>
typedef struct point { int x, y; } point_t;
typedef union { uint32_t word; unsigned char bytes[4]; } cell;
enum colour { RED, GREEN = 5, BLUE = -2 };
struct flags { unsigned low : 3; int negative : 5; bool on : 1; long long wide : 40; struct { short inner; }; };
struct node { struct node *next; const char *name; };
struct big { long values[6]; };
static struct node last = { 0, "last" }, first = { &last, "first" };
double grid[2][3] = { { 1, 2, 3 }, { 4, 5, 6.5 } };
_Thread_local int mine = 77;
int shadowed = 1;

static int leaf(point_t at, struct big big, float scale, char letter, int n) {
    static int calls = 40;
    struct flags flags = { 5, -3, true, -123456789012, { 9 } };
    cell word = { 0x04030201 };
    enum colour colour = BLUE;
    _Alignas(64) int aligned = 64;
    int table[n][2];
    int (*callback)(const char *) = puts;
    _Complex double z = 2.5;
    long double precise = 0.25L;
    for (int i = 0; i < n; i++)
        table[i][0] = i, table[i][1] = 10 * i;
    calls++;
    {
        int shadowed = 2;
        {
            long shadowed = 3;
            calls += shadowed;
        }
        calls += shadowed;
    }
    return at.x + big.values[5] + scale + letter + table[n - 1][1] + aligned + mine + first.name[0];
}

int middle(int depth) {
    char large[5000];
    large[depth] = depth;
    if (depth > 0)
        return middle(depth - 1) + large[depth];
    return leaf((point_t){ 3, 4 }, (struct big){ { 1, 2, 3, 4, 5, 6 } }, 1.5f, 'q', 3);
}

int main(void) {
    printf("%d\n", middle(1));
    return 0;
}
