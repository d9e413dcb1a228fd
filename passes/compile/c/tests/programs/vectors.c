// GNU C's vector types.
#include "check.h"

typedef int ints __attribute__((vector_size(16)));
typedef float floats __attribute__((vector_size(16)));
typedef unsigned char __attribute__((vector_size(8))) bytes;
typedef float pair __attribute__((vector_size(8)));

typedef int __attribute__((mode(HI), vector_size(16))) shorts;
_Static_assert(sizeof(shorts){ 0 }[7] == 2, "`mode` sets the lanes");

static ints table[] = { { 1, 2 }, 5, 6, 7, 8 };
static pair halve(pair p) { return p / 2; }

int main(void) {
    ints a = table[1], b = -a + 1, less = a < 7;
    CHECK(table[0][1] == 2 && table[0][3] == 0 && b[3] == -7 && less[1] == -1 && less[2] == 0);
    a <<= (ints){ 0, 1, 2, 3 };
    a[0]++;
    CHECK((a++)[0] == 6 && a[3] == 65 && _Alignof(ints) == 16);

    bytes c = (bytes)0x0102030405060780ull;
    c = c + c;
    CHECK(c[0] == 0 && (unsigned long long)c == 0x020406080a0c0e00);
    CHECK(((ints)(floats){ 1 })[0] == 0x3f800000 && halve((pair){ 1, 3 })[1] == 1.5f);

    ints mixed = __builtin_shuffle(table[0], table[1], (ints){ 7, 0, 12, 1 });
    CHECK(mixed[0] == 8 && mixed[1] == 1 && mixed[2] == 5 && mixed[3] == 2);
}
