// Memory from alloca lasts until the function returns, even when it was taken inside the scope of a variable-length array.
#include <alloca.h>
#include <stdio.h>
#include <string.h>
__attribute__((noinline)) void use_stack(void) { volatile char junk[512]; for (int i = 0; i < 512; i++) junk[i] = '#'; }
__attribute__((noinline)) void words(int n) {
    char *saved[3];
    for (int i = 0; i < 3; i++) {
        char line[n];
        snprintf(line, n, "word%d", i);
        saved[i] = strcpy(alloca(strlen(line) + 1), line);
    }
    use_stack();
    for (int i = 0; i < 3; i++) printf("%.5s\n", saved[i]);
}
int main(void) { words(16); return 0; }
