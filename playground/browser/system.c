#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    char text[20] = "";
    FILE *file = fopen("/tmp/a", "w");
    fputs("one ", file);
    file = freopen("/tmp/a", "a", file);
    fputs("two ", file);
    fclose(file);
    rename("/tmp/a", "b");
    file = fopen("b", "r");
    fgets(text, sizeof text, file);
    printf("%s%ld %s\n", text, ftell(file), fopen("/tmp/a", "r") ? "there" : "gone");
    fscanf(fopen("greeting.c", "r"), "%19s", text);
    puts(text);
    fflush(stdout);

    int status;
    if (fork() == 0)
        _exit(3);
    wait(&status);
    printf("child %d\n", WEXITSTATUS(status));

    // The second block is too large for the chunk that holds the stack and the first.
    char *small = malloc(1 << 20);
    small[9] = 2;
    char *large = malloc(150 << 20);
    large[0] = 1, large[(150 << 20) - 1] = 2;
    printf("heap %d\n", small[9] + large[0] + large[(150 << 20) - 1]);
}
