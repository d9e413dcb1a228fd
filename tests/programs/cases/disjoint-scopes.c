// Objects whose lifetimes never meet share their room on the stack, and all others keep their own.
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

struct triple { long a, b, c; };

static char *kept;

__attribute__((noinline)) static int fill(char *buffer, int value) {
    memset(buffer, value, 64);
    return buffer[63];
}

__attribute__((noinline)) static void keep(char *buffer) { kept = buffer; }

// With a buffer for each case in every frame, 1,000 levels would need 32 MB of stack.
__attribute__((noinline)) static int walk(int depth) {
    int sum = 0;
    for (int round = 0; round < 2 && depth > 0; round++) {
        switch ((depth + round) & 7) {
#define CASE(n) case n: { char buffer[4096]; fill(buffer, n); sum += round ? 0 : walk(depth - 1); sum += buffer[n]; break; }
            CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7)
        }
    }
    return sum;
}

__attribute__((noinline)) static int overlapping(int count, int index) {
    int sum = 0;
    for (int i = 0; i < count; i++) {
        char outer[64];
        keep(outer);
        fill(kept, i);
        outer[index] += 2;
        {
            char inner[64];
            sum += fill(inner, 100) + (inner == kept);
        }
        sum += kept[index];
    }
    return sum;
}

// The second store of the address is redundant, and is all that mentions the new object.
__attribute__((noinline)) static int through_memory(int **cell, int index) {
    int sum = 0;
    for (int i = 0; i < 2; i++) {
        int outer[16];
        cell[0] = outer;
        {
            volatile int inner[16];
            inner[index] = 100;
            cell[index][index] = i;
            sum += inner[index];
        }
        sum += cell[index][index];
    }
    return sum;
}

// A jump past the declaration still enters the object's lifetime.
__attribute__((noinline)) static int entered_by_goto(int index) {
    int sum = 0, visits = 0;
    goto inside;
again:
    {
        char first[64];
        sum += fill(first, 1);
    }
    {
        char second[64];
    inside:
        fill(second, 10);
        {
            char third[64];
            sum += fill(third, 100);
        }
        sum += second[index];
    }
    if (++visits < 3) goto again;
    return sum;
}

static jmp_buf resume;

// The first object is read after `longjmp`, on a path that never mentions it.
__attribute__((noinline)) static int resumed(int index) {
    char first[64];
    if (setjmp(resume)) return kept[index];
    keep(first);
    fill(kept, 7);
    {
        char second[64];
        fill(second, 9);
    }
    longjmp(resume, 1);
}

static struct triple make(int value) {
    struct triple made;
    char noise[64];
    made.a = made.b = made.c = fill(noise, value);
    return made;
}

static long add(struct triple first, struct triple second) { return first.a * 100 + second.c; }

int main(int argc, char **argv) {
    long sum = add(({ struct triple t = make(1); t; }), ({ struct triple t = make(2); t; }));
    printf("%d %d %ld\n", walk(argc > 1 ? 1000 : 20), overlapping(3, argc), sum);
    int *cell;
    printf("%d %d %d\n", through_memory(&cell, argc > 9), entered_by_goto(argc), resumed(argc));
}
