/* Three sorts that must agree: quicksort, a merge sort with a comparison function, and a radix sort. */
#include <stdio.h>
#include "random.h"

enum { COUNT = 9000 };

typedef struct { uint32_t key; uint16_t position; } Record;

static void quicksort(uint32_t *keys, int count) {
    while (count > 12) {
        uint32_t pivot = keys[(count - 1) / 2];
        int low = -1, high = count;
        for (;;) {
            while (keys[++low] < pivot) {}
            while (keys[--high] > pivot) {}
            if (low >= high) break;
            uint32_t held = keys[low];
            keys[low] = keys[high], keys[high] = held;
        }
        quicksort(keys, high + 1);
        keys += high + 1, count -= high + 1;
    }
    for (int i = 1; i < count; i++) {
        uint32_t key = keys[i];
        int at = i;
        for (; at > 0 && keys[at - 1] > key; at--) keys[at] = keys[at - 1];
        keys[at] = key;
    }
}

static void merge_sort(Record *records, Record *spare, int count, int (*compare)(const Record *, const Record *)) {
    if (count < 2) return;
    int half = count / 2, left = 0, right = half;
    merge_sort(records, spare, half, compare);
    merge_sort(records + half, spare, count - half, compare);
    for (int i = 0; i < half; i++) spare[i] = records[i];
    for (Record *out = records; left < half; out++)
        *out = right < count && compare(&records[right], &spare[left]) < 0 ? records[right++] : spare[left++];
}

static void radix_pass(Record *to, const Record *from, int shift) {
    int starts[257] = {0};
    for (int i = 0; i < COUNT; i++) starts[(from[i].key >> shift & 255) + 1]++;
    for (int digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
    for (int i = 0; i < COUNT; i++) to[starts[from[i].key >> shift & 255]++] = from[i];
}

static int by_key(const Record *a, const Record *b) { return (a->key > b->key) - (a->key < b->key); }

int main(void) {
    static uint32_t keys[COUNT];
    static Record merged[COUNT], dealt[COUNT], spare[COUNT];
    for (int i = 0; i < COUNT; i++) {
        uint32_t word = random_word();
        keys[i] = word >> word % 24;
        merged[i] = dealt[i] = (Record){keys[i], i};
    }
    quicksort(keys, COUNT);
    merge_sort(merged, spare, COUNT, by_key);
    for (int shift = 0; shift < 32; shift += 16) radix_pass(spare, dealt, shift), radix_pass(dealt, spare, shift + 8);
    uint32_t sum = 0;
    for (int i = 0; i < COUNT; i++) {
        if (keys[i] != merged[i].key || merged[i].position != dealt[i].position) return 1;
        sum = mix(sum, merged[i].position);
    }
    printf("median %u, order %08x\n", (unsigned)keys[COUNT / 2], (unsigned)sum);
}
