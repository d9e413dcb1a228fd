// A pointer moved from one buffer to its copy by integer arithmetic writes to the copy.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
static inline char *shifted(char *p, uintptr_t delta) { return (char *)((uintptr_t)p + delta); }
__attribute__((noinline)) uintptr_t distance(void *from, void *to) { return (uintptr_t)to - (uintptr_t)from; }
int main(void) {
    char old[8] = "abcdefg", new[8];
    memcpy(new, old, 8);
    uintptr_t delta = distance(old, new);
    new[2] = 'c';
    *shifted(&old[2], delta) = 'X';
    printf("%c\n", new[2]);
    return 0;
}
