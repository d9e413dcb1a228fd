/* usage: string-speed FUNCTION LONGEST. Calls a string function on strings of many alignments, with lengths
   from half of LONGEST up to it. Each call has to go through all of its string. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 1 << 16, MOST_STRINGS = 256 };

/* In bytes, of which each call counts for 100 more. */
enum { WORK = 700000000 };

static char text[2][TEXT_BYTES + 64 * MOST_STRINGS];
static struct { char *string, *copy; size_t length; } all[MOST_STRINGS];

/* No compiler may work a result out for itself. */
static const char *volatile letters = "etaoinshrdlucm ", *volatile others = ",;\n", *volatile word = "treasure";

static unsigned next_random(void) {
    static unsigned state = 1;
    return (state = state * 1103515245 + 12345) >> 8;
}

int main(int argc, char **argv) {
    size_t longest = atol(argv[2]), count = 0, used[2] = {0}, sum = 0;
    for (size_t total = 0; count < MOST_STRINGS && total + longest <= TEXT_BYTES; total += all[count++].length) {
        size_t length = all[count].length = longest - next_random() % (longest / 2);
        char *string = all[count].string = text[0] + (used[0] += 1 + next_random() % 32);
        for (size_t index = 0; index < length; index++)
            string[index] = letters[next_random() % 15];
        all[count].copy = memcpy(text[1] + (used[1] += 1 + next_random() % 32), string, length);
        used[0] += length, used[1] += length;
    }
    long rounds = WORK / (longest + 100) / count;
#define TIME(function, ...) \
    if (strcmp(argv[1], #function) == 0) \
        for (long round = 0; round < rounds; round++) \
            for (size_t index = 0; index < count; index++) { \
                char *volatile string = all[index].string; \
                sum += (size_t)function(string, ##__VA_ARGS__); \
            }
    TIME(strlen)
    TIME(strnlen, longest + 1)
    TIME(strchr, '!')
    TIME(strrchr, 'e')
    TIME(memchr, '!', all[index].length)
    TIME(memrchr, '!', all[index].length)
    TIME(strstr, word)
    TIME(memmem, all[index].length, word, 8)
    TIME(strspn, letters)
    TIME(strcspn, others)
    TIME(strpbrk, others)
    TIME(strcmp, all[index].copy)
    TIME(strncmp, all[index].copy, all[index].length)
    TIME(memcmp, all[index].copy, all[index].length)
    printf("%zu\n", sum);
}
