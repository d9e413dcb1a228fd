/* The heap.

   Memory is cut into chunks, each with its size in the word before what the program gets. A free
   chunk also has its size in its last word, so that freeing can merge with both neighbours, and
   waits in a bin of chunks of about its size. What has never been used, the top, is cut off as
   needed and grows by moving the program break.

   Most requests are small and soon freed again. Those chunks go on a plain list for their exact
   size and still count as in use, so that a pair of calls costs a few instructions. The lists are
   merged back only before the heap would grow. Very large chunks are mappings of their own. */
#include "../linux/system_call.h"
#include "../threads/lock.h"

#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef struct __attribute__((may_alias)) chunk {
    size_t header;
    /* Only while it is free. */
    struct chunk *next, *previous;
} Chunk;

typedef size_t __attribute__((may_alias)) Footer;

enum {
    WORD = sizeof(size_t),
    ALIGNMENT = 16,
    SMALLEST = 4 * WORD,
    LARGEST_QUICK = 1024,
    LEAST_GROWTH = 256 << 10,
    SMALLEST_MAPPED = 32 << 20,
    BINS = 128,
    /* How many chunks of a bin to try before splitting a larger one. */
    PATIENCE = 8,
};

/* The low bits of a header. */
enum { IN_USE = 1, FOLLOWS_FREE = 2, MAPPED = 4 };

static Chunk *quick[LARGEST_QUICK / ALIGNMENT + 1];
static Chunk *bins[BINS];
static uint32_t occupied_bins[BINS / 32];

/* The chunk before the top is never free, and there is room for one more header at its end. */
static char *top, *top_end;
static size_t heap_size;

LOCK(__heap_lock)

#define SIZE_OF(chunk) ((chunk)->header & -(size_t)ALIGNMENT)
#define CHUNK_AT(base, offset) ((Chunk *)((char *)(base) + (offset)))
#define CHUNK_OF(memory) CHUNK_AT(memory, -(long)WORD)
#define MEMORY_OF(chunk) ((void *)((char *)(chunk) + WORD))
#define QUICK_LIST(size) (&quick[(size) / ALIGNMENT])

/* Only for requests that cannot overflow. */
static inline size_t chunk_size_for(size_t request) {
    size_t size = (request + WORD + ALIGNMENT - 1) & -(size_t)ALIGNMENT;
    return size < SMALLEST ? SMALLEST : size;
}

static void *out_of_memory(void) {
    errno = ENOMEM;
    return NULL;
}

static void reject_pointer(void) {
    static const char message[] = "free or realloc was given a pointer that is not in use\n";
    RAW_CALL(SYS_write, 2, message, sizeof message - 1);
    abort();
}

/* One bin for each size below 512, then four for each power of two. */
static unsigned bin_of(size_t size) {
    unsigned bin = 0;
    if (size < 32 * ALIGNMENT)
        return size / ALIGNMENT;
    for (size >>= 7; size >= 8; size >>= 1)
        bin += 4;
    bin += 32 - 4 + size;
    return bin < BINS ? bin : BINS - 1;
}

static void put_in_bin(Chunk *chunk, size_t size) {
    unsigned bin = bin_of(size);
    *chunk = (Chunk){size, bins[bin], NULL};
    if (chunk->next)
        chunk->next->previous = chunk;
    bins[bin] = chunk;
    occupied_bins[bin / 32] |= 1u << bin % 32;
    ((Footer *)CHUNK_AT(chunk, size))[-1] = size;
    CHUNK_AT(chunk, size)->header |= FOLLOWS_FREE;
}

static void take_from_bin(Chunk *chunk) {
    if (chunk->next)
        chunk->next->previous = chunk->previous;
    if (chunk->previous) {
        chunk->previous->next = chunk->next;
        return;
    }
    unsigned bin = bin_of(SIZE_OF(chunk));
    if (!(bins[bin] = chunk->next))
        occupied_bins[bin / 32] &= ~(1u << bin % 32);
}

/* Frees a chunk, and merges it with its free neighbours. */
static void release(Chunk *chunk) {
    size_t size = SIZE_OF(chunk);
    Chunk *after = CHUNK_AT(chunk, size);
    chunk->header &= ~(size_t)IN_USE;
    if (chunk->header & FOLLOWS_FREE) {
        size_t before = ((Footer *)chunk)[-1];
        chunk = CHUNK_AT(chunk, -(long)before);
        take_from_bin(chunk);
        size += before;
    }
    if ((char *)after == top) {
        top = (char *)chunk;
        return;
    }
    if (!(after->header & IN_USE)) {
        take_from_bin(after);
        size += SIZE_OF(after);
    }
    put_in_bin(chunk, size);
}

/* Cuts a chunk that is in use down to `size`, if the rest is enough for another. */
static void trim(Chunk *chunk, size_t size) {
    size_t spare = SIZE_OF(chunk) - size;
    if (spare >= SMALLEST) {
        chunk->header -= spare;
        CHUNK_AT(chunk, size)->header = spare | IN_USE;
        release(CHUNK_AT(chunk, size));
    }
}

/* Makes a free chunk, already out of its bin, count as in use. */
static void mark_in_use(Chunk *chunk) {
    chunk->header |= IN_USE;
    CHUNK_AT(chunk, SIZE_OF(chunk))->header &= ~(size_t)FOLLOWS_FREE;
}

static Chunk *find_in_bins(size_t size) {
    unsigned bin = bin_of(size);
    int tries = PATIENCE;
    for (Chunk *chunk = bins[bin]; chunk && tries--; chunk = chunk->next)
        if (SIZE_OF(chunk) >= size)
            return chunk;
    for (bin++; bin < BINS; bin = (bin | 31) + 1) {
        uint32_t larger = occupied_bins[bin / 32] >> bin % 32;
        if (larger)
            return bins[bin + __builtin_ctz(larger)];
    }
    return NULL;
}

static Chunk *take(size_t size) {
    Chunk *chunk = find_in_bins(size);
    if (chunk) {
        take_from_bin(chunk);
        mark_in_use(chunk);
        trim(chunk, size);
    } else if ((size_t)(top_end - top) >= size) {
        chunk = (Chunk *)top;
        chunk->header = size | IN_USE;
        top += size;
    }
    return chunk;
}

static void empty_quick_lists(void) {
    for (Chunk **list = quick; list <= QUICK_LIST(LARGEST_QUICK); list++)
        for (Chunk *chunk; (chunk = *list);) {
            *list = chunk->next;
            release(chunk);
        }
}

/* Makes the top at least `size` bytes. Growing by a fraction of the heap keeps this rare. */
static int grow(size_t size) {
    size_t bytes = (size + LEAST_GROWTH + heap_size / 8) & -(size_t)PAGE_BYTES;
    char *start = (char *)RAW_CALL(SYS_brk, 0);
    if ((uintptr_t)start + bytes < bytes || (char *)RAW_CALL(SYS_brk, start + bytes) != start + bytes) {
        if (!(start = __map_pages(bytes)))
            return 0;
    }
    heap_size += bytes;
    if (!top || (size_t)(start - top_end) >= WORD + ALIGNMENT) {
        /* The new memory lies elsewhere. A chunk that is never freed closes the old. */
        size_t rest = top_end - top;
        if (rest >= SMALLEST) {
            CHUNK_AT(top_end, 0)->header = IN_USE;
            put_in_bin((Chunk *)top, rest);
        } else if (top) {
            CHUNK_AT(top, 0)->header = IN_USE;
        }
        top = start + (-((uintptr_t)start + WORD) & (ALIGNMENT - 1));
    }
    top_end = top + ((start + bytes - WORD - top) & -(size_t)ALIGNMENT);
    return 1;
}

/* A mapped chunk starts so that its memory is aligned, and its size is that of the mapping. */
#define MAPPING_OF(chunk) ((char *)(chunk) + WORD - ALIGNMENT)

static size_t mapping_size_for(size_t request) {
    return (request + ALIGNMENT + PAGE_BYTES - 1) & -(size_t)PAGE_BYTES;
}

static void *adopt_mapping(char *mapping, size_t size) {
    CHUNK_OF(mapping + ALIGNMENT)->header = size | IN_USE | MAPPED;
    return mapping + ALIGNMENT;
}

static void *allocate_in_heap(size_t request) {
    if (request > PTRDIFF_MAX)
        return out_of_memory();
    size_t size = chunk_size_for(request);
    Chunk *chunk = take(size);
    if (!chunk) {
        empty_quick_lists();
        chunk = take(size);
    }
    if (!chunk && grow(size))
        chunk = take(size);
    return chunk ? MEMORY_OF(chunk) : out_of_memory();
}

static __attribute__((noinline)) void *allocate(size_t request) {
    if (request < SMALLEST_MAPPED || request > PTRDIFF_MAX)
        return allocate_in_heap(request);
    char *mapping = __map_pages(mapping_size_for(request));
    return mapping ? adopt_mapping(mapping, mapping_size_for(request)) : out_of_memory();
}

void *malloc(size_t request) {
    HOLD(__heap_lock);
    if (request <= LARGEST_QUICK - WORD) {
        Chunk **list = QUICK_LIST(chunk_size_for(request)), *chunk = *list;
        if (chunk) {
            *list = chunk->next;
            return MEMORY_OF(chunk);
        }
    }
    return allocate(request);
}

static __attribute__((noinline)) void free_slowly(Chunk *chunk) {
    if (!(chunk->header & IN_USE) || SIZE_OF(chunk) <= LARGEST_QUICK)
        reject_pointer();
    else if (chunk->header & MAPPED)
        RAW_CALL(SYS_munmap, MAPPING_OF(chunk), SIZE_OF(chunk));
    else
        release(chunk);
}

void free(void *memory) {
    HOLD(__heap_lock);
    if (!memory)
        return;
    Chunk *chunk = CHUNK_OF(memory);
    size_t size = SIZE_OF(chunk);
    if (size <= LARGEST_QUICK && chunk->header & IN_USE && *QUICK_LIST(size) != chunk) {
        chunk->next = *QUICK_LIST(size);
        *QUICK_LIST(size) = chunk;
    } else {
        free_slowly(chunk);
    }
}

size_t malloc_usable_size(void *memory) {
    return memory ? SIZE_OF(CHUNK_OF(memory)) - (CHUNK_OF(memory)->header & MAPPED ? ALIGNMENT : WORD) : 0;
}

void *calloc(size_t count, size_t size) {
    size_t request;
    if (__builtin_mul_overflow(count, size, &request))
        return out_of_memory();
    /* A new mapping is zero already, and touching it would commit all its pages. */
    if (request >= SMALLEST_MAPPED)
        return allocate(request);
    void *memory = malloc(request);
    return memory ? memset(memory, 0, request) : NULL;
}

/* Tries to give a chunk a new size without moving it. */
static int resize(Chunk *chunk, size_t size) {
    size_t old = SIZE_OF(chunk);
    Chunk *after = CHUNK_AT(chunk, old);
    if (size > old && (char *)after == top) {
        if ((size_t)(top_end - top) < size - old)
            return 0;
        top += size - old;
        chunk->header += size - old;
    } else if (size > old) {
        if (after->header & IN_USE || old + SIZE_OF(after) < size)
            return 0;
        take_from_bin(after);
        chunk->header += SIZE_OF(after);
        mark_in_use(chunk);
    }
    trim(chunk, size);
    return 1;
}

void *realloc(void *memory, size_t request) {
    HOLD(__heap_lock);
    if (!memory)
        return malloc(request);
    if (request == 0) {
        free(memory);
        return NULL;
    }
    Chunk *chunk = CHUNK_OF(memory);
    if (!(chunk->header & IN_USE))
        reject_pointer();
    if (request > PTRDIFF_MAX)
        return out_of_memory();
    if (!(chunk->header & MAPPED) && resize(chunk, chunk_size_for(request)))
        return memory;
    if (chunk->header & MAPPED && request >= SMALLEST_MAPPED) {
        long moved = RAW_CALL(SYS_mremap, MAPPING_OF(chunk), SIZE_OF(chunk), mapping_size_for(request), 1);
        if ((unsigned long)moved < -4095UL)
            return adopt_mapping((char *)moved, mapping_size_for(request));
    }
    size_t old = malloc_usable_size(memory);
    void *copy = malloc(request);
    if (copy) {
        memcpy(copy, memory, old < request ? old : request);
        free(memory);
    }
    return copy;
}

void *aligned_alloc(size_t alignment, size_t request) {
    HOLD(__heap_lock);
    if (alignment & (alignment - 1)) {
        errno = EINVAL;
        return NULL;
    }
    if (alignment <= ALIGNMENT)
        return malloc(request);
    if (request > PTRDIFF_MAX / 2 || alignment > PTRDIFF_MAX / 2)
        return out_of_memory();
    /* Enough to skip to an aligned address, and for what is skipped to be a chunk. */
    char *memory = allocate_in_heap(chunk_size_for(request) + alignment + SMALLEST);
    if (!memory)
        return NULL;
    size_t skipped = SMALLEST + (-((uintptr_t)memory + SMALLEST) & (alignment - 1));
    Chunk *front = CHUNK_OF(memory), *chunk = CHUNK_AT(front, skipped);
    chunk->header = (SIZE_OF(front) - skipped) | IN_USE;
    front->header -= SIZE_OF(chunk);
    release(front);
    trim(chunk, chunk_size_for(request));
    return MEMORY_OF(chunk);
}

#include "memalign.h"
