/* Takes the place of stdlib/malloc.c. The checker keeps the heap's records outside the program,
   where no stray store can reach them. */
#include "checks.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

enum { ALIGNMENT = 16 };

static void *or_out_of_memory(long block) {
    if (!block)
        errno = ENOMEM;
    return (void *)block;
}

static void *allocate(size_t size, size_t alignment, int is_zeroed) {
    return or_out_of_memory(RAW_CALL(CHECK_ALLOCATE, size, alignment, is_zeroed));
}

void *malloc(size_t size) { return allocate(size, ALIGNMENT, 0); }

void *calloc(size_t count, size_t size) {
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? or_out_of_memory(0) : allocate(total, ALIGNMENT, 1);
}

void free(void *block) {
    if (block)
        RAW_CALL(CHECK_FREE, block);
}

void *realloc(void *block, size_t size) {
    if (!block)
        return malloc(size);
    if (size > 0)
        return or_out_of_memory(RAW_CALL(CHECK_REALLOCATE, block, size));
    free(block);
    return NULL;
}

size_t malloc_usable_size(void *block) { return RAW_CALL(CHECK_SIZE, block); }

void *aligned_alloc(size_t alignment, size_t size) {
    if (alignment & (alignment - 1)) {
        errno = EINVAL;
        return NULL;
    }
    return allocate(size, alignment < ALIGNMENT ? ALIGNMENT : alignment, 0);
}

#include "../stdlib/memalign.h"
