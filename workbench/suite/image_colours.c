/* Blends two colour pictures, turns them grey, evens out the histogram, and dithers to one bit. */
#include <stdio.h>
#include <string.h>
#include "random.h"

enum { WIDTH = 192, HEIGHT = 128, PIXELS = WIDTH * HEIGHT };

typedef struct { uint8_t red, green, blue, alpha; } Colour;

static Colour back[PIXELS], front[PIXELS];
static uint8_t grey[HEIGHT][WIDTH], bits[HEIGHT][WIDTH / 8];

static uint8_t between(uint8_t from, uint8_t to, uint8_t share) {
    uint16_t sum = from * (255 - share) + to * share + 128;
    return (sum + (sum >> 8)) >> 8;
}

static Colour over(Colour top, Colour bottom) {
    return (Colour){between(bottom.red, top.red, top.alpha), between(bottom.green, top.green, top.alpha),
                    between(bottom.blue, top.blue, top.alpha), 255};
}

static void equalise(uint8_t *pixels, int count) {
    int below[256];
    for (int i = 0; i < 256; i++) below[i] = 0;
    for (int i = 0; i < count; i++) below[pixels[i]]++;
    for (int i = 1; i < 256; i++) below[i] += below[i - 1];
    for (int i = 0; i < count; i++) pixels[i] = below[pixels[i]] * 255 / count;
}

/* Floyd and Steinberg's method: the error of each pixel goes to four later neighbours. */
static void dither(void) {
    int16_t errors[WIDTH + 2] = {0}, next[WIDTH + 2];
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH + 2; x++) next[x] = 0;
        for (int x = 0; x < WIDTH; x++) {
            int wanted = grey[y][x] + errors[x + 1] / 16, is_white = wanted > 127;
            int error = is_white ? wanted - 255 : wanted;
            bits[y][x / 8] |= is_white << x % 8;
            errors[x + 2] += 7 * error;
            next[x] += 3 * error;
            next[x + 1] += 5 * error;
            next[x + 2] += error;
        }
        for (int x = 0; x < WIDTH + 2; x++) errors[x] = next[x];
    }
}

int main(void) {
    for (int i = 0; i < PIXELS; i++) {
        uint32_t noise = random_word();
        back[i] = (Colour){i % WIDTH, i / WIDTH * 2, 90, 255};
        memcpy(&front[i], &noise, sizeof noise);
    }
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            Colour colour = over(front[y * WIDTH + x], back[y * WIDTH + x]);
            grey[y][x] = (77 * colour.red + 150 * colour.green + 29 * colour.blue) >> 8;
        }
    }
    equalise((uint8_t *)grey, PIXELS);
    dither();
    uint32_t sum = 0;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH / 8; x++) sum = mix(sum, bits[y][x]);
    printf("dithered %08x\n", (unsigned)sum);
}
