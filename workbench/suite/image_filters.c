/* Draws a grey picture, and then blurs it, finds its edges and removes its specks. */
#include <stdio.h>
#include <stdlib.h>
#include "random.h"

typedef struct { int width, height; uint8_t *pixels; } Image;

static Image new_image(int width, int height) {
    Image image = {width, height, malloc((size_t)width * height)};
    if (!image.pixels) abort();
    for (int i = 0; i < width * height; i++) image.pixels[i] = 0;
    return image;
}

static uint8_t clamp(int value) { return value < 0 ? 0 : value > 255 ? 255 : value; }

static void fill_box(Image image, int left, int top, int width, int height, uint8_t grey) {
    for (int y = top; y < top + height; y++) {
        uint8_t *row = image.pixels + y * image.width + left;
        for (int x = 0; x < width; x++) row[x] = grey;
    }
}

static void filter(Image from, Image to, const int kernel[9], int divisor) {
    for (int y = 1; y < from.height - 1; y++) {
        for (int x = 1; x < from.width - 1; x++) {
            int sum = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++)
                    sum += from.pixels[(y + dy) * from.width + x + dx] * kernel[3 * dy + dx + 4];
            to.pixels[y * to.width + x] = clamp(abs(sum) / divisor);
        }
    }
}

static uint8_t least(uint8_t a, uint8_t b) { return a < b ? a : b; }
static uint8_t most(uint8_t a, uint8_t b) { return a > b ? a : b; }

static void median_of_three(Image from, Image to) {
    for (int i = 1; i < from.width * from.height - 1; i++) {
        uint8_t a = from.pixels[i - 1], b = from.pixels[i], c = from.pixels[i + 1];
        to.pixels[i] = most(least(a, b), least(most(a, b), c));
    }
}

static void report(const char *name, Image image) {
    uint32_t sum = 0;
    for (int i = 0; i < image.width * image.height; i++) sum = mix(sum, image.pixels[i]);
    printf("%s %08x\n", name, (unsigned)sum);
}

int main(void) {
    static const int blur[9] = {1, 2, 1, 2, 4, 2, 1, 2, 1}, sobel[9] = {-1, 0, 1, -2, 0, 2, -1, 0, 1};
    int width = 150 + random_below(20), height = 110 + random_below(20);
    Image picture = new_image(width, height), other = new_image(width, height);
    for (int i = 0; i < 150; i++) {
        int left = random_below(width / 2), top = random_below(height / 2);
        int across = random_below(width / 2), down = random_below(height / 2);
        fill_box(picture, left, top, across, down, random_word());
    }
    for (int i = 0; i < 500; i++) picture.pixels[random_below(width * height)] = 255;
    median_of_three(picture, other);
    report("cleaned", other);
    filter(other, picture, blur, 16);
    report("blurred", picture);
    filter(picture, other, sobel, 1);
    report("edges", other);
    free(picture.pixels);
    free(other.pixels);
}
