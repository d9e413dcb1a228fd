/* Right uses of memory that a checker could take for wrong ones. It exits with blocks in reach. */
#include <alloca.h>
#include <assert.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

struct node { struct node *next; char text[]; };
struct bits { unsigned low : 3, high : 9; char last; };

static jmp_buf back;
static struct node *list;
static char *inside;
static _Thread_local void *of_thread;

static int fill(void *bytes, size_t count) { return memset(bytes, 1, count) != NULL; }

static void dive(int depth) {
    char bytes[1000];
    fill(bytes, sizeof bytes);
    if (depth == 0)
        longjmp(back, 1);
    dive(depth - 1);
}

static void handle(int number) {
    char text[20];
    assert(snprintf(text, sizeof text, "%d", number) > 0);
}

static int recurse(int depth) {
    int here = depth;
    return depth == 0 ? 0 : fill(&here, sizeof here) + recurse(depth - 1);
}

/* Every length and alignment, in blocks with no byte to spare. */
static void strings(void) {
    for (size_t skip = 0; skip < 8; skip++)
        for (size_t length = 0; length < 40; length++) {
            char *block = malloc(skip + length + 1), *text = block + skip, *copy = malloc(length + 1);
            memset(text, 'a', length);
            text[length] = 0;
            assert(strlen(text) == length && strnlen(text, 99) == length && !strchr(text, 'b'));
            assert(!strcmp(strcpy(copy, text), text) && !strncmp(stpcpy(copy, text) - length, text, 99));
            assert(!strrchr(text, 'b') && !strstr(text, "ab") && memchr(text, 0, 99) == text + length);
            assert(strspn(text, "a") == length && !strcasecmp(text, copy) && !memcmp(text, copy, length));
            *copy = 0;
            strcat(copy, text);
            strncpy(copy, text, length + 1);
            memmove(text, text + (length > 0), length);
            free(strndup(copy, 99));
            free(block);
            free(copy);
        }
    char letters[3] = {'a', 'b', 'c'}, shown[4];
    assert(snprintf(shown, sizeof shown, "%.3s", letters) == 3 && wcslen(L"wide") == 4);
}

static void heap(void) {
    for (size_t size = 0; size < 3000000; size += size / 2 + 1) {
        char *block = calloc(size, 1), *aligned = aligned_alloc(256, size);
        assert((uintptr_t)aligned % 256 == 0 && fill(aligned, size) && !memchr(block, 1, size));
        aligned = realloc(aligned, 2 * size + 1);
        assert(!memchr(aligned, 0, size) && fill(aligned, 2 * size + 1));
        free(block);
        free(aligned);
    }
    /* Enough for the cells to be used again. */
    for (int round = 0; round < 3000; round++) {
        size_t size = round % 20 ? 20000 + round : 400000 + round;
        char *block = calloc(size, 1);
        assert(block[size - 1] == 0 && fill(block, size));
        free(block);
    }
    assert(!malloc(-1) && !calloc(-1, 2));
}

int main(void) {
    /* Each of these loops would fill the stack if its variables were not given back. */
    for (volatile int round = 0; round < 2000; round++)
        if (!setjmp(back))
            dive(9);
    for (int length = 1; length < 5000; length++) {
        char bytes[length];
        _Alignas(64) int scoped[99] = {1};
        assert(fill(bytes, length) && fill(scoped, sizeof scoped) && (uintptr_t)scoped % 64 == 0);
    }
    assert(fill(alloca(33), 33) && recurse(50000) == 50000);
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
    strings();
    heap();

    int ends[2];
    char few[2];
    assert(pipe(ends) == 0 && write(ends[1], "ab", 2) == 2 && read(ends[0], few, sizeof few) == 2);
    struct bits *bits = malloc(sizeof *bits);
    *bits = (struct bits){1, 2, 3};
    bits->high++;

    for (int count = 0; count < 3; count++) {
        struct node *node = malloc(sizeof *node + 1);
        node->next = list, node->text[0] = 0;
        list = node;
    }
    inside = (char *)malloc(10) + 5;
    of_thread = malloc(0);
    setenv("NAME", "value", 1);
    tmpfile();
    puts("done");
    /* Only a variable that is never used again points to `bits`. */
    exit(0);
}
