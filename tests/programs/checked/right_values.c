/* Unset values that decide nothing, and indices and arithmetic that only look wrong. */
#include <assert.h>
#include <complex.h>
#include <limits.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct padded { char kind; long value; char name[12]; };
struct small { short set, unset; };
struct bits { unsigned low : 3, middle : 9; signed high : 5; };
struct packet { int length; char data[1]; };
struct text { int length; char letters[4]; };
struct table { int cells[2][3], after; };

static struct padded make(void) { struct padded p; p.kind = 1, p.value = 2; return p; }
static struct small halve(struct small s) { s.set /= 2; return s; }
static int first(int wanted, int ignored) { return wanted; }
static int fetch(const int *from) { return *from; }
static int sometimes(int gives) { if (gives) return 1; }
static void swap(int *a, int *b) { int kept = *a; *a = *b; *b = kept; }
static int by_kind(const void *a, const void *b) { return ((struct padded *)a)->kind - ((struct padded *)b)->kind; }

static int add(int count, ...) {
    va_list list, copy;
    va_start(list, count);
    va_copy(copy, list);
    int sum = va_arg(copy, struct small).set;
    while (count--)
        sum += va_arg(copy, int);
    va_end(copy);
    va_end(list);
    return sum;
}

/* It leaves unset bits on the stack, where later frames will lie. */
static int litter(int index) {
    struct bits all[200];
    for (int each = 0; each < 200; each++)
        all[each].low = 1;
    return all[index].low;
}

static void copies(void) {
    struct padded a = make(), b = a, *many = malloc(50 * sizeof *many);
    for (int index = 0; index < 50; index++)
        many[index] = b, many[index].kind = 50 - index;
    qsort(many, 50, sizeof *many, by_kind);
    memmove(many + 1, many, 20 * sizeof *many);
    many = realloc(many, 60 * sizeof *many);
    for (size_t index = 0; index < sizeof a; index++)
        ((char *)&a)[index] = ((char *)&many[2])[index];
    assert(a.kind == 2 && a.value == 2);
    FILE *file = tmpfile();
    assert(fwrite(many, sizeof *many, 50, file) == 50 && !fseek(file, 0, SEEK_SET));
    /* What is read back is set, though it holds the very bytes that unset memory does. */
    assert(fread(many + 55, sizeof *many, 1, file) == 1 && many[55].name[3] == (char)0xbe | 1);
    fclose(file);
    free(many);

    struct small s;
    s.set = 8;
    assert(litter(3) && halve(halve(s)).set == 2 && litter(4) && add(2, s, 1, 2) == 11);
    int pair[2], never;
    pair[0] = 5;
    swap(&pair[0], &pair[1]);
    assert(first(pair[1], pair[0]) == 5 && first(1, never) == 1 && first(2, fetch(pair)) == 2);
    sometimes(0);
    assert(sometimes(1) && fetch(pair + 1) == 5);
    pair[0] = pair[0] * 1000 + never;
    struct stat status;
    assert(litter(5) && !stat(".", &status) && S_ISDIR(status.st_mode) && div(7, 2).rem == 1);
    assert(litter(6) && cimag(csqrt(-4)) == 2);
}

static void single_bits(void) {
    struct bits *bits = malloc(sizeof *bits), copy;
    bits->middle = 300, bits->high = -2;
    bits->middle++;
    copy = *bits;
    assert(copy.middle == 301 && copy.high * 2 == -4);
    unsigned char *set = malloc(8);
    for (int bit = 0; bit < 64; bit += 3)
        set[bit / 8] |= 1 << bit % 8;
    for (int bit = 0; bit < 64; bit += 3)
        assert(set[bit / 8] >> bit % 8 & 1);
    union { unsigned long long whole; unsigned char bytes[8]; } mixed;
    mixed.bytes[1] = 7;
    assert((unsigned char)(mixed.whole >> 8) == 7);
    char left[8], right[8];
    left[0] = 1, right[0] = 2;
    assert(memcmp(left, right, 8) < 0);
    free(bits);
    free(set);
}

static void indices(int three) {
    struct packet *packet = malloc(sizeof *packet + 20);
    struct text *text = malloc(sizeof *text + 20);
    packet->data[three * 5] = text->letters[three * 5] = 1;
    struct table table = {0};
    int count = 0, rows[2][three];
    for (int *cell = &table.cells[1][0]; cell < &table.cells[1][three]; cell++)
        count++;
    rows[1][three - 1] = count;
    assert(rows[1][2] == 3 && &table.cells[three - 1][0] > table.cells[1]);
    assert(offsetof(struct table, cells[1][2]) == 5 * sizeof(int));
    char halves[] = "ab\0\0\0";
    assert(!strcmp(strncat(strncpy(halves + 3, halves, 2), "", 1), "ab"));
    table = table;
    free(packet);
    free(text);
}

static void arithmetic(int one) {
    signed char small = 127;
    unsigned large = UINT_MAX;
    int result;
    small += one, large += one;
    assert(small == -128 && large == 0 && (int)(0x80000000u * one) == INT_MIN && 1.0 / (one - 1) > 0);
    assert(__builtin_add_overflow(INT_MAX, one, &result) && __builtin_clrsb(INT_MAX * one) == 0);
    _Atomic int counter = INT_MAX;
    __atomic_fetch_add(&counter, one, __ATOMIC_RELAXED);
}

int main(int count, char **words) {
    for (int round = 0; round < 3; round++) {
        int set = round, later;
        swap(&set, &later);
        assert(later == round);
        copies();
        single_bits();
    }
    indices(count + 2);
    arithmetic(count);
    puts("done");
}
