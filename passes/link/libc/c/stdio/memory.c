/* Streams whose device is memory: a fixed block for `fmemopen`, a growing one for `open_memstream`. */
#include "stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct block {
    char *bytes;
    size_t capacity, length, position;
    int is_owned;
    /* Where a growing block reports itself; NULL for a fixed one. */
    char **reported_bytes;
    size_t *reported_length;
};

#define BLOCK_OF(stream) ((struct block *)((stream) + 1))

static void report(struct block *block) {
    if (block->reported_bytes) {
        *block->reported_bytes = block->bytes;
        *block->reported_length = block->position < block->length ? block->position : block->length;
    }
}

static ssize_t read_block(FILE *stream, void *bytes, size_t count) {
    struct block *block = BLOCK_OF(stream);
    size_t left = block->position < block->length ? block->length - block->position : 0;
    count = count < left ? count : left;
    memcpy(bytes, block->bytes + block->position, count);
    block->position += count;
    return count;
}

static ssize_t write_block(FILE *stream, const void *bytes, size_t count) {
    struct block *block = BLOCK_OF(stream);
    if (stream->flags & APPENDING)
        block->position = block->length;
    if (block->reported_bytes && block->position + count >= block->capacity) {
        size_t capacity = 2 * (block->position + count);
        char *moved = realloc(block->bytes, capacity);
        if (!moved)
            return -1;
        memset(moved + block->capacity, 0, capacity - block->capacity);
        block->bytes = moved, block->capacity = capacity;
    }
    if (count > block->capacity - block->position && (count = block->capacity - block->position) == 0) {
        errno = ENOSPC;
        return -1;
    }
    memcpy(block->bytes + block->position, bytes, count);
    block->position += count;
    if (block->position > block->length && (block->length = block->position) < block->capacity)
        block->bytes[block->length] = 0;
    report(block);
    return count;
}

static off_t seek_block(FILE *stream, off_t offset, int whence) {
    struct block *block = BLOCK_OF(stream);
    offset += whence == SEEK_CUR ? block->position : whence == SEEK_END ? block->length : 0;
    if (offset < 0 || offset > (off_t)(block->reported_bytes ? __PTRDIFF_MAX__ / 4 : block->capacity)) {
        errno = EINVAL;
        return -1;
    }
    block->position = offset;
    report(block);
    return offset;
}

static int close_block(FILE *stream) {
    if (BLOCK_OF(stream)->is_owned)
        free(BLOCK_OF(stream)->bytes);
    return 0;
}

static const struct device memory_device = {read_block, write_block, seek_block, close_block};

/* Opens a block, after allocating its bytes if it has none. */
static FILE *open_block(struct block block, int flags) {
    char *own = block.bytes ? NULL : calloc(block.capacity + 1, 1);
    FILE *stream = block.bytes || own ? __new_stream(&memory_device, flags, sizeof block) : NULL;
    if (!stream) {
        free(own);
        return NULL;
    }
    block.bytes = own ? own : block.bytes;
    *BLOCK_OF(stream) = block;
    report(&block);
    return stream;
}

FILE *fmemopen(void *bytes, size_t size, const char *mode) {
    int open_flags, flags = __parse_mode(mode, &open_flags);
    struct block block = {.bytes = bytes, .capacity = size, .length = *mode == 'r' ? size : 0, .is_owned = !bytes};
    if (bytes && *mode == 'a')
        block.position = block.length = strnlen(bytes, size);
    else if (bytes && size > 0 && *mode == 'w')
        block.bytes[0] = 0;
    return flags ? open_block(block, flags) : NULL;
}

FILE *open_memstream(char **bytes, size_t *length) {
    return open_block((struct block){.reported_bytes = bytes, .reported_length = length}, WRITABLE);
}
