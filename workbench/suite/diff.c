/* Dynamic programming: the edit distance of two texts, and their longest common subsequence. */
#include <stdio.h>
#include "random.h"

enum { SIZE = 450 };

static int minimum(int a, int b) { return a < b ? a : b; }

static int edit_distance(const char *old, int old_size, const char *new, int new_size) {
    int row[2 * SIZE + 1];
    for (int j = 0; j <= new_size; j++) row[j] = j;
    for (int i = 1; i <= old_size; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= new_size; j++) {
            int replace = diagonal + (old[i - 1] != new[j - 1]);
            diagonal = row[j];
            row[j] = minimum(replace, minimum(row[j], row[j - 1]) + 1);
        }
    }
    return row[new_size];
}

static void print_script(const char *old, int old_size, const char *new, int new_size) {
    static unsigned short common[SIZE + 1][2 * SIZE + 1];
    for (int i = old_size - 1; i >= 0; i--) {
        for (int j = new_size - 1; j >= 0; j--) {
            if (old[i] == new[j]) common[i][j] = common[i + 1][j + 1] + 1;
            else if (common[i + 1][j] > common[i][j + 1]) common[i][j] = common[i + 1][j];
            else common[i][j] = common[i][j + 1];
        }
    }
    int i = 0, j = 0, removed = 0, added = 0;
    while (i < old_size || j < new_size) {
        if (i < old_size && j < new_size && old[i] == new[j]) i++, j++;
        else if (j == new_size || (i < old_size && common[i + 1][j] >= common[i][j + 1])) i++, removed++;
        else j++, added++;
    }
    printf("%d kept, %d removed, %d added\n", common[0][0], removed, added);
}

int main(void) {
    char old[SIZE + 1], new[2 * SIZE];
    int new_size = 0;
    random_text(old, sizeof old);
    for (int i = 0; i < SIZE; i++) {
        if (random_below(9) == 0) new[new_size++] = 'a' + random_below(26);
        if (random_below(9) != 0) new[new_size++] = old[i];
    }
    printf("distance %d\n", edit_distance(old, SIZE, new, new_size));
    print_script(old, SIZE, new, new_size);
}
