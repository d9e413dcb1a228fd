/* Conway's Game of Life on a torus, a cell at a time and then 64 cells at a time. */
#include <stdio.h>
#include <string.h>
#include "random.h"

enum { SIDE = 64, GENERATIONS = 16 };

static void step_cells(uint8_t cells[SIDE][SIDE]) {
    uint8_t next[SIDE][SIDE];
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++) {
            int around = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++)
                    if (dx || dy) around += cells[(y + dy + SIDE) % SIDE][(x + dx + SIDE) % SIDE];
            next[y][x] = around == 3 || (around == 2 && cells[y][x]);
        }
    }
    memcpy(cells, next, sizeof next);
}

/* For each column, a count of neighbours in two bits and a flag for four or more. */
typedef struct { uint64_t ones, twos, many; } Counts;

static void tally(Counts *counts, uint64_t row) {
    uint64_t carry = counts->ones & row;
    counts->ones ^= row;
    counts->many |= counts->twos & carry;
    counts->twos ^= carry;
}

static void step_rows(uint64_t *rows) {
    uint64_t next[SIDE];
    for (int y = 0; y < SIDE; y++) {
        Counts counts = {0};
        for (int dy = -1; dy <= 1; dy++) {
            uint64_t row = rows[(y + dy + SIDE) % SIDE];
            tally(&counts, row << 1 | row >> 63);
            tally(&counts, row >> 1 | row << 63);
            if (dy) tally(&counts, row);
        }
        next[y] = counts.twos & ~counts.many & (counts.ones | rows[y]);
    }
    memcpy(rows, next, sizeof next);
}

static int population(const uint64_t *rows) {
    int count = 0;
    for (int y = 0; y < SIDE; y++)
        for (uint64_t row = rows[y]; row; row &= row - 1) count++;
    return count;
}

int main(void) {
    static uint8_t cells[SIDE][SIDE];
    uint64_t rows[SIDE] = {0};
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) rows[y] |= (uint64_t)(cells[y][x] = random_below(3) == 0) << x;
    for (int i = 0; i < GENERATIONS; i++) step_cells(cells), step_rows(rows);
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            if (cells[y][x] != (rows[y] >> x & 1)) return 1;
    printf("%d alive", population(rows));
    for (int i = 0; i < 200; i++) step_rows(rows);
    printf(", and later %d\n", population(rows));
}
