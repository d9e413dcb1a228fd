/* The heap, the string functions, sorting and random numbers. */
#include "random.h"

#include <stdlib.h>

static void fail(const char *what) {
    printf("failed: %s\n", what);
    exit(1);
}

static void heap(void) {
    static struct { unsigned char *bytes; size_t size; } blocks[500];
    for (int round = 0; round < 40000; round++) {
        unsigned index = below(500);
        unsigned char *old = blocks[index].bytes, *new;
        size_t old_size = blocks[index].size, size = 1 + below(below(8) ? 300 : below(40) ? 5000 : 300000);
        size_t alignment = 16, kept = 0;
        if (round % 10000 == 9999)
            size += 33 << 20;
        for (size_t at = 0; at < old_size; at += 1 + at / 4)
            if (old[at] != (unsigned char)index || old[old_size - 1] != (unsigned char)index)
                fail("a block has changed");
        int choice = below(8);
        if (choice < 3) {
            new = realloc(old, size);
            kept = size < old_size ? size : old_size;
        } else {
            free(old);
            new = choice == 3 ? calloc(size, 1) : choice == 4 ? aligned_alloc(alignment <<= below(9), size) : malloc(size);
        }
        if (!new || (uintptr_t)new % alignment || (choice == 3 && (new[0] || new[size - 1])))
            fail("a new block");
        memset(new + kept, index, size - kept);
        blocks[index].bytes = new, blocks[index].size = size;
    }
    volatile size_t huge = -1;
    printf("%d %d\n", malloc(huge) == NULL, calloc(huge / 2, 4) == NULL);
}

static int sign(int value) { return (value > 0) - (value < 0); }

static void strings(void) {
    static char area[600], other[600];
    for (int round = 0; round < 6000; round++) {
        size_t from = below(150), to = below(150), count = below(below(2) ? 20 : 300);
        for (int changes = 0; changes < 8; changes++)
            area[below(500)] = below(12) ? 120 + below(20) : 0;
        memmove(area + to, area + from, count);
        memcpy(other + from, area + to, count);
        if (round % 16 == 0)
            memset(area + from, 1 + below(255), count);
        char *found = memchr(area + from, 130, count), *next = strchr(area + to, below(8) ? 135 : 0);
        int results[] = {
            strlen(area + from), found ? found - area : -1, next ? next - area : -1,
            sign(strcmp(area + to, other + from)), sign(memcmp(area + to, other + from, count + 3)),
        };
        absorb(results, sizeof results);
    }
    absorb(area, sizeof area);
    absorb(other, sizeof other);
    report("strings");
}

static int by_first_byte(const void *left, const void *right) { return *(const unsigned char *)left - *(const unsigned char *)right; }

static void sorting(void) {
    static _Alignas(8) unsigned char elements[24 * 700];
    for (int round = 0; round < 60; round++) {
        size_t size = (size_t[]){1, 3, 4, 8, 24}[round % 5], count = below(round < 30 ? 8 : 700);
        for (size_t index = 0; index < size * count; index++)
            elements[index] = below(50);
        qsort(elements, count, size, by_first_byte);
        absorb(elements, size * count);
    }
    report("sorting");
}

int main(void) {
    heap();
    strings();
    sorting();
    printf("%d", rand());
    srand(3000000000u);
    printf(" %d\n", rand());
}
