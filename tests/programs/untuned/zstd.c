/* usage: zstd [size]. Round trips of size * 100 kB of text, at four levels. */
#include "sample.h"
#include "zstd.h"

int main(int argc, char **argv) {
    static const int levels[] = {1, 3, 5, 9};
    size_t length = 100000 * (size_t)(argc > 1 ? atoi(argv[1]) : 1), room = ZSTD_compressBound(length);
    unsigned char *text = sample_text(length), *packed = malloc(room), *back = malloc(length);
    unsigned sum = 0;
    for (int i = 0; i < 4; i++) {
        size_t size = ZSTD_compress(packed, room, text, length, levels[i]);
        if (ZSTD_decompress(back, length, packed, size) != length || memcmp(text, back, length)) return 1;
        sum = checksum(sum, packed, size);
    }
    printf("zstd %08x\n", sum);
    return 0;
}
