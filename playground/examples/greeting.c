#include <stdio.h>

int main(int argc, char **argv) {
    char name[40];
    printf("Your name? ");
    if (scanf("%39s", name) != 1)
        return 1;
    printf("%s, %s!\n", argc > 1 ? argv[1] : "Hello", name);
}
