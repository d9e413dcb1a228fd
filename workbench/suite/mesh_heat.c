/* A stencil in single precision: heat spreads through a plate with insulating holes. */
#include <stdio.h>
#include "random.h"

enum { WIDTH = 64, HEIGHT = 48, STEPS = 70 };

typedef struct {
    float heat[HEIGHT][WIDTH];
} Plate;

static float conductivity[HEIGHT][WIDTH];

static float step(Plate *to, const Plate *from) {
    float largest = 0;
    for (int y = 1; y < HEIGHT - 1; y++) {
        for (int x = 1; x < WIDTH - 1; x++) {
            float around = from->heat[y - 1][x] + from->heat[y + 1][x] + from->heat[y][x - 1] + from->heat[y][x + 1];
            float change = conductivity[y][x] * (around - 4 * from->heat[y][x]);
            to->heat[y][x] = from->heat[y][x] + change;
            if (change < 0) change = -change;
            if (change > largest) largest = change;
        }
    }
    return largest;
}

int main(void) {
    static Plate plates[2];
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) conductivity[y][x] = random_below(12) ? 0.2f : 0.01f;
        plates[0].heat[y][0] = plates[1].heat[y][0] = 100 + y;
    }
    float largest = 0;
    for (int i = 0; i < STEPS; i++) largest = step(&plates[(i + 1) % 2], &plates[i % 2]);
    printf("the last step changed at most %.2f\nacross the middle:", largest);
    for (int x = 1; x < 12; x += 2) printf(" %.1f", plates[STEPS % 2].heat[HEIGHT / 2][x]);
    printf("\n");
}
