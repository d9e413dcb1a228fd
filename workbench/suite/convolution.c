/* The layers of a small neural network in integers: convolution, pooling and a dense layer. */
#include <stdio.h>
#include "random.h"

enum { SIDE = 26, INPUTS = 3, FILTERS = 8, OUT = SIDE - 2, POOLED = OUT / 2, CLASSES = 10 };

static int8_t picture[INPUTS][SIDE][SIDE], kernels[FILTERS][INPUTS][3][3];
static int8_t weights[FILTERS * POOLED * POOLED][CLASSES];
static int32_t features[FILTERS][OUT][OUT], scores[CLASSES];
static int16_t pooled[FILTERS * POOLED * POOLED];

static void convolve(int filters, int inputs, int rectifies) {
    for (int f = 0; f < filters; f++) {
        for (int y = 0; y < OUT; y++) {
            for (int x = 0; x < OUT; x++) {
                features[f][y][x] = 0;
                for (int c = 0; c < inputs; c++)
                    for (int dy = 0; dy < 3; dy++)
                        for (int dx = 0; dx < 3; dx++)
                            features[f][y][x] += picture[c][y + dy][x + dx] * kernels[f][c][dy][dx];
                if (rectifies && features[f][y][x] < 0) features[f][y][x] = 0;
            }
        }
    }
}

static void pool(int16_t *restrict out) {
    for (int f = 0; f < FILTERS; f++) {
        for (int y = 0; y < POOLED; y++) {
            for (int x = 0; x < POOLED; x++) {
                int32_t most = INT32_MIN;
                for (int i = 0; i < 4; i++) {
                    int32_t value = features[f][2 * y + i / 2][2 * x + i % 2];
                    if (value > most) most = value;
                }
                *out++ = (int16_t)(most / 64);
            }
        }
    }
}

/* It walks down the columns of `weights`. */
static void classify(int count, const int16_t *restrict in, int32_t *restrict out) {
    for (int class = 0; class < CLASSES; class++) {
        out[class] = 0;
        for (int i = 0; i < count; i++) out[class] += in[i] * weights[i][class];
    }
}

static void randomise(void *bytes, int count) {
    for (int i = 0; i < count; i++) ((int8_t *)bytes)[i] = (int8_t)(random_below(63) - 31);
}

int main(void) {
    randomise(kernels, sizeof kernels);
    randomise(weights, sizeof weights);
    for (int round = 0; round < 4; round++) {
        randomise(picture, sizeof picture);
        convolve(FILTERS, 1 + round % INPUTS, round & 1);
        pool(pooled);
        classify(FILTERS * POOLED * POOLED, pooled, scores);
        int best = 0;
        for (int class = 1; class < CLASSES; class++)
            if (scores[class] > scores[best]) best = class;
        printf("class %d scores %d\n", best, (int)scores[best]);
    }
}
