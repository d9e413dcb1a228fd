/* Uses the library in shapes.c, and crashes in it if it is given an argument. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "shapes.h"

int program_value = 30;
static _Thread_local int own = 5;
static int (*const table[])(int) = {area, describe};

int from_program(int value) { return value * 2; }
int greeting(void) { return 2; }

int main(int count, char **words) {
    if (count > 1)
        return crash((int *)strtoul(words[1], NULL, 10)) + 1;
    sides++;
    per_thread += own++;
    for (int shape = 0; shape < 8; shape++)
        printf("%d ", table[count](shape));
    next_ticket();
    printf("%d %d %d %d\n", per_thread, own, greet(), next_ticket());

    char *copy = copy_of(names[count]);
    fail();
    fprintf(stdout, "%s %d %d\n", copy, errno == ERANGE, own_area() == area);
    free(copy);
}
