/* A priority queue of items of any one size. */
#include <stddef.h>

typedef struct Heap Heap;

Heap *heap_new(size_t item_size, int (*is_before)(const void *, const void *));
void heap_free(Heap *heap);
size_t heap_count(const Heap *heap);
void heap_push(Heap *heap, const void *item);
void heap_pop(Heap *heap, void *item);
