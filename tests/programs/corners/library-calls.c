// Library calls that become operations still give the library's results.
#include <assert.h>
#include <math.h>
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
}
