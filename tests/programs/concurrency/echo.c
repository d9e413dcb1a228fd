/* `echo`, with `-e` for octal escapes. The traces of a shell lab want one at /bin/echo. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    int has_escapes = argc > 1 && strcmp(argv[1], "-e") == 0;
    for (int index = 1 + has_escapes; index < argc; index++) {
        for (char *next = argv[index]; *next;)
            putchar(has_escapes && next[0] == '\\' && next[1] == '0' ? strtol(next + 1, &next, 8) : *next++);
        if (index + 1 < argc)
            putchar(' ');
    }
    putchar('\n');
}
