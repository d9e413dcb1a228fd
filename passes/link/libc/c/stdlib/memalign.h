/* Other spellings of `aligned_alloc`, for the ordinary heap and the checked one. */

void *memalign(size_t alignment, size_t request) { return aligned_alloc(alignment, request); }

int posix_memalign(void **result, size_t alignment, size_t request) {
    void *memory = alignment < sizeof(void *) ? NULL : aligned_alloc(alignment, request);
    if (memory)
        *result = memory;
    return memory ? 0 : alignment < sizeof(void *) ? EINVAL : errno;
}
