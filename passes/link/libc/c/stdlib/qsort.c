/* `qsort` is a merge sort. A comparison is a call and so costs far more than a move, and merging
   needs the fewest. It is also stable, as glibc's is, so that equal elements come out in the same
   order with either library. Without memory for it, heap sort takes over. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint32_t __attribute__((may_alias)) Four;
typedef uint64_t __attribute__((may_alias)) Eight;

struct sort {
    size_t size;
    /* The size again if elements can be moved as integers, and otherwise zero. */
    size_t unit;
    /* The plain comparison of `qsort` is called with the extra argument too, and ignores it. */
    int (*compare)(const void *, const void *, void *);
    void *argument;
    char *scratch;
};

/* Merges `left`, in the scratch space, with `right`, which already lies at the end of `out`. */
#define MERGE(size, move) \
    for (;; out += size) { \
        if (compare(left, right, argument) <= 0) { \
            move(out, left); \
            if ((left += size) == left_end) \
                return; \
        } else { \
            move(out, right); \
            if ((right += size) == right_end) \
                break; \
        } \
    }
#define MOVE_FOUR(to, from) (*(Four *)(to) = *(Four *)(from))
#define MOVE_EIGHT(to, from) (*(Eight *)(to) = *(Eight *)(from))
#define MOVE_ANY(to, from) memcpy(to, from, size)

static void merge_sort(const struct sort *sort, char *out, size_t count) {
    int (*compare)(const void *, const void *, void *) = sort->compare;
    void *argument = sort->argument;
    size_t size = sort->size, half = count / 2;
    char *right = out + half * size, *right_end = out + count * size;
    if (half > 1)
        merge_sort(sort, out, half);
    if (count - half > 1)
        merge_sort(sort, right, count - half);
    char *left = memcpy(sort->scratch, out, half * size), *left_end = left + half * size;
    if (sort->unit == 4) {
        MERGE(4, MOVE_FOUR)
    } else if (sort->unit == 8) {
        MERGE(8, MOVE_EIGHT)
    } else {
        MERGE(size, MOVE_ANY)
    }
    memcpy(out + size, left, left_end - left);
}

static void swap(char *first, char *second, size_t size) {
    while (size--) {
        char byte = first[size];
        first[size] = second[size];
        second[size] = byte;
    }
}

static void sift_down(const struct sort *sort, char *base, size_t parent, size_t count) {
    size_t size = sort->size;
    for (size_t child; (child = 2 * parent + 1) < count; parent = child) {
        if (child + 1 < count && sort->compare(base + child * size, base + (child + 1) * size, sort->argument) < 0)
            child++;
        if (sort->compare(base + parent * size, base + child * size, sort->argument) >= 0)
            return;
        swap(base + parent * size, base + child * size, size);
    }
}

static void heap_sort(const struct sort *sort, char *base, size_t count) {
    for (size_t parent = count / 2; parent-- > 0;)
        sift_down(sort, base, parent, count);
    while (--count > 0) {
        swap(base, base + count * sort->size, sort->size);
        sift_down(sort, base, 0, count);
    }
}

static void sort_any(void *base, size_t count, struct sort *sort) {
    if (count < 2 || sort->size == 0)
        return;
    _Alignas(16) char small[1024];
    size_t needed = count / 2 * sort->size;
    int old_errno = errno;
    sort->unit = ((uintptr_t)base & (sort->size - 1)) == 0 ? sort->size : 0;
    sort->scratch = needed <= sizeof small ? small : malloc(needed);
    errno = old_errno;
    if (sort->scratch)
        merge_sort(sort, base, count);
    else
        heap_sort(sort, base, count);
    if (sort->scratch != small)
        free(sort->scratch);
}

void qsort_r(void *base, size_t count, size_t size, int (*compare)(const void *, const void *, void *), void *argument) {
    sort_any(base, count, &(struct sort){.size = size, .compare = compare, .argument = argument});
}

void qsort(void *base, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    sort_any(base, count, &(struct sort){.size = size, .compare = (int (*)(const void *, const void *, void *))(void (*)(void))compare});
}
