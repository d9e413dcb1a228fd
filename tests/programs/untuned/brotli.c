/* usage: brotli [size]. Round trips of size * 100 kB of text, at three qualities. */
#include <brotli/decode.h>
#include <brotli/encode.h>
#include "sample.h"

int main(int argc, char **argv) {
    static const int qualities[] = {1, 4, 6};
    size_t length = 100000 * (size_t)(argc > 1 ? atoi(argv[1]) : 1);
    unsigned char *text = sample_text(length), *packed = malloc(2 * length), *back = malloc(length);
    unsigned sum = 0;
    for (int i = 0; i < 3; i++) {
        size_t size = 2 * length, unpacked = length;
        BrotliEncoderCompress(qualities[i], 22, BROTLI_MODE_GENERIC, length, text, &size, packed);
        BrotliDecoderDecompress(size, packed, &unpacked, back);
        if (unpacked != length || memcmp(text, back, length)) return 1;
        sum = checksum(sum, packed, size);
    }
    printf("brotli %08x\n", sum);
    return 0;
}
