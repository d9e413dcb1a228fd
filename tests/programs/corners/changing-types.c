// A store changes the type of allocated memory (C17 6.5p6), so earlier accesses keep their order.
#include <assert.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) int overwritten(void *memory, int *same) {
    *(int *)memory = 5;
    int seen = *same;
    *(float *)memory = 1;
    return seen;
}

__attribute__((noinline)) int in_a_loop(void *memory, float *same, int rounds) {
    int bits = 0;
    do {
        *(int *)memory = rounds;
        *same = 1;
        memcpy(&bits, memory, sizeof bits);
    } while (--rounds);
    return bits;
}

__attribute__((noinline)) void last_store_wins(void *memory, float *same, int rounds) {
    do {
        *(int *)memory = rounds;
        *same = 1;
    } while (--rounds);
}

int main(int argc, char **argv) {
    void *memory = malloc(8);
    assert(overwritten(memory, memory) == 5);
    assert(in_a_loop(memory, memory, 3 * argc) == 0x3f800000);
    last_store_wins(memory, memory, 3 * argc);
    assert(*(float *)memory == 1);
}
