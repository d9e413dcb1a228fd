/* usage: copies [MISTAKE SIZE]. Each mistake concerns only the last byte. With none, it tries right
   copies and fills of every short size, against plain loops. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 80, AREA = 2 * LONGEST + 40 };

static void try_size(size_t size, size_t from, size_t to) {
    unsigned char area[AREA], expected[AREA], *fresh = malloc(size);
    for (size_t index = 0; index < AREA; index++)
        area[index] = index, expected[index] = index - to < size ? index - to + from : index;
    memmove(area + to, area + from, size);
    assert(memcmp(area, expected, AREA) == 0);
    memcpy(fresh, area + to, size);
    memset(area + to, 255, size);
    for (size_t index = 0; index < AREA; index++)
        assert(index - to < size ? area[index] == 255 && fresh[index - to] == expected[index] : area[index] == index);
    free(fresh);
}

int main(int count, char **words) {
    if (count == 1) {
        for (size_t size = 0; size <= LONGEST; size++)
            for (size_t to = 0; to < 40; to++)
                try_size(size, 19, to);
        return puts("done") < 0;
    }
    size_t size = atoi(words[2]);
    char *whole = calloc(size, 1), *shorter = calloc(size - 1, 1), *unfinished = memset(malloc(size), 0, size - 1);
    if (strcmp(words[1], "read") == 0)
        memcpy(whole, shorter, size);
    else if (strcmp(words[1], "write") == 0)
        memmove(shorter, whole, size);
    else if (strcmp(words[1], "fill") == 0)
        memset(shorter, 0, size);
    else if (strcmp(words[1], "compare") == 0)
        return memcmp(whole, shorter, size);
    else
        return ((char *)memcpy(whole, unfinished, size))[size - 1];
}
