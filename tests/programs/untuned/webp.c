/* usage: webp [size]. Encodes and decodes a picture of 1024 by size * 10 pixels, with loss and without. */
#include "sample.h"
#include "src/webp/decode.h"
#include "src/webp/encode.h"

int main(int argc, char **argv) {
    int width = 1024, height = 10 * (argc > 1 ? atoi(argv[1]) : 1), stride = 3 * width;
    unsigned char *picture = sample_text((size_t)stride * height);
    for (int y = 0; y < height; y++)
        for (int x = 0; x < stride; x++)
            picture[y * stride + x] = x * (x % 3 + 1) / 15 + y * y / 900 + (x / 111 + y / 23) % 3 * 40 + picture[y * stride + x] / 16;
    unsigned sum = 0;
    for (int i = 0; i < 3; i++) {
        unsigned char *packed;
        size_t size = i < 2 ? WebPEncodeRGB(picture, width, height, stride, 50 + 40 * i, &packed)
                            : WebPEncodeLosslessRGB(picture, width, height / 4, stride, &packed);
        int columns, rows;
        unsigned char *pixels = WebPDecodeRGBA(packed, size, &columns, &rows);
        if (!pixels) return 1;
        sum = checksum(sum, pixels, (size_t)4 * columns * rows);
    }
    printf("webp %08x\n", sum);
    return 0;
}
