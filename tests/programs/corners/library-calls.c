// Library calls that become operations still give the library's results.
#include <assert.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char unended[3] = "abc", inner[] = "ab\0cd";
double (*volatile root)(double) = sqrt;

int main(int argc, char **argv) {
    char text[8] = "xxxxxxx";
    assert(strcpy(text, inner) == text && !memcmp(text, "ab\0xxxx", 8) && strlen(inner + 3) == 2);
    assert(memcpy(text + 1, unended, 3) == text + 1 && memset(text, 0x141, 1) == text && !strcmp(text, "Aabcxxx"));
    assert(abs(-7 * argc) == 7 && llabs(-5LL << 40 >> argc) == 5LL << 39 && !signbit(fabs(-0.0 * argc)));
    assert(sqrt(2.25 * argc) == 1.5 && isnan(root(-argc)) && isnan(sqrt(-argc)));
    assert(__builtin_bswap32(0x01020304 * argc) == 0x04030201 && __builtin_bswap64(0x0102030405060708 * argc) == 0x0807060504030201);
    assert(strcat(strcpy(text, "ab"), "cd") == text && !memcmp(text, "abcd\0xx", 8));
    assert(__builtin_bswap16(0x0102 * argc) == 0x0201 && __builtin_bswap64(0x0102 * (argc & 1)) == 0x0201ULL << 48);
    for (int i = 0; i < 2; i++) {
        errno = 0;
        double result = sqrt(-i * argc);
        assert(isnan(result) == i && (errno == EDOM) == (i && math_errhandling & MATH_ERRNO));
    }
    printf("line\n"), printf("\n"), printf("%c", 'c'), printf("%s\n", "%d"), printf("100%%\n"), printf("");
    fprintf(stdout, "%s", "s"), fprintf(stdout, "%c", 0x163), fprintf(stdout, "end\n");
    assert(printf("four\n") == 5);
}
