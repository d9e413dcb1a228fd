#include "heap.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Heap {
    char *items;
    size_t item_size, count, capacity;
    int (*is_before)(const void *, const void *);
};

static void fail(const char *why) {
    fprintf(stderr, "heap: %s\n", why);
    exit(1);
}

static void *at(const Heap *heap, size_t index) {
    if (index >= heap->capacity) fail("no such item");
    return heap->items + index * heap->item_size;
}

Heap *heap_new(size_t item_size, int (*is_before)(const void *, const void *)) {
    Heap *heap = malloc(sizeof *heap);
    if (!heap) fail("out of memory");
    *heap = (Heap){.item_size = item_size, .is_before = is_before};
    return heap;
}

void heap_free(Heap *heap) {
    free(heap->items);
    free(heap);
}

size_t heap_count(const Heap *heap) { return heap->count; }

void heap_push(Heap *heap, const void *item) {
    if (heap->count == heap->capacity) {
        heap->capacity = 2 * heap->capacity + 8;
        heap->items = realloc(heap->items, heap->capacity * heap->item_size);
        if (!heap->items) fail("out of memory");
    }
    size_t hole = heap->count++;
    for (; hole > 0 && heap->is_before(item, at(heap, (hole - 1) / 2)); hole = (hole - 1) / 2)
        memcpy(at(heap, hole), at(heap, (hole - 1) / 2), heap->item_size);
    memcpy(at(heap, hole), item, heap->item_size);
}

void heap_pop(Heap *heap, void *item) {
    if (heap->count == 0) fail("nothing to take");
    memcpy(item, at(heap, 0), heap->item_size);
    const void *last = at(heap, --heap->count);
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < heap->count; hole = child) {
        if (child + 1 < heap->count && heap->is_before(at(heap, child + 1), at(heap, child))) child++;
        if (!heap->is_before(at(heap, child), last)) break;
        memcpy(at(heap, hole), at(heap, child), heap->item_size);
    }
    memmove(at(heap, hole), last, heap->item_size);
}
