/* Backtracking with bit sets: makes Sudoku puzzles by removing clues while the solution is unique. */
#include <stdio.h>
#include "random.h"

typedef struct {
    uint8_t cells[81];
    uint16_t rows[9], columns[9], boxes[9];
} Grid;

static int box_of(int cell) { return cell / 27 * 3 + cell % 9 / 3; }

/* Writes a digit into an empty cell, or takes it out again. */
static void toggle(Grid *grid, int cell, int digit) {
    grid->cells[cell] ^= digit;
    grid->rows[cell / 9] ^= 1 << digit;
    grid->columns[cell % 9] ^= 1 << digit;
    grid->boxes[box_of(cell)] ^= 1 << digit;
}

static int count_bits(unsigned bits) {
    int count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
}

/* Counts solutions up to `enough`, and keeps the last in `solved`. */
static int solve(Grid *grid, int enough, Grid *solved) {
    int tightest = -1, fewest = 10, found = 0;
    unsigned choices = 0;
    for (int cell = 0; cell < 81 && fewest > 1; cell++) {
        if (grid->cells[cell]) continue;
        unsigned open = 0x3fe & ~(grid->rows[cell / 9] | grid->columns[cell % 9] | grid->boxes[box_of(cell)]);
        if (count_bits(open) < fewest) fewest = count_bits(open), tightest = cell, choices = open;
    }
    if (tightest < 0) {
        *solved = *grid;
        return 1;
    }
    for (int i = 0, first = random_below(9); i < 9 && found < enough; i++) {
        int digit = 1 + (first + i) % 9;
        if (!(choices >> digit & 1)) continue;
        toggle(grid, tightest, digit);
        found += solve(grid, enough - found, solved);
        toggle(grid, tightest, digit);
    }
    return found;
}

int main(void) {
    for (int puzzle = 0; puzzle < 2; puzzle++) {
        Grid empty = {0}, grid, solved;
        solve(&empty, 1, &grid);
        for (int i = 0; i < 81; i++) {
            int cell = i * 37 % 81, digit = grid.cells[cell];
            toggle(&grid, cell, digit);
            if (solve(&grid, 2, &solved) > 1) toggle(&grid, cell, digit);
        }
        for (int cell = 0; cell < 81; cell++) putchar(".123456789"[grid.cells[cell]]);
        putchar('\n');
    }
}
