/* Every way in which right C reaches memory that is not aligned. Exits with the line of a failure. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))
#define APART __attribute__((noinline))
#define PACKED __attribute__((packed))

struct pair { int first, second; };
struct large { long words[5]; };
struct letters { char text[7]; };
struct more_letters { char text[29]; };
struct floats { float x, y; };
struct PACKED tagged { char tag; double value; };
struct PACKED all {
    char pad;
    short s;
    unsigned short us;
    int i;
    unsigned u;
    long long ll;
    float f;
    double d;
    long double ld;
    void *p;
    volatile int v;
    struct pair pair;
    struct large large;
    struct floats floats;
    unsigned narrow : 3, wide : 27;
    long long wider : 50;
    int array[3];
};
typedef unsigned __attribute__((aligned(1), may_alias)) loose;

static _Alignas(16) char bytes[512];

APART static struct pair swapped(struct pair p) { return (struct pair){p.second, p.first}; }
APART static struct large next(struct large l) { return l.words[4]++, l; }
APART static struct letters shifted(struct letters l) { return l.text[6]++, l; }
APART static struct more_letters more_shifted(struct more_letters l) { return l.text[28]++, l; }
APART static struct floats halved(struct floats f) { return (struct floats){f.x / 2, f.y / 2}; }
APART static struct tagged doubled(struct tagged t) { return t.value *= 2, t; }

APART static int variadic(int count, ...) {
    va_list list;
    va_start(list, count);
    struct letters few = va_arg(list, struct letters);
    struct more_letters many = va_arg(list, struct more_letters);
    va_end(list);
    return few.text[6] + many.text[28];
}

APART static void fill(struct all *a) {
    *a = (struct all){0, -2, 0xfffe, -3, 0xfffffffc, -5, 1.5f, 2.5, 3.5L, a, -6,
                      swapped((struct pair){7, 8}), next((struct large){{1, 2, 3, 4, 5}}),
                      {2, 4}, 5, 0x7654321, -9, {1, 2, 3}};
}

APART static void change(struct all *a, int which) {
    a->s--, a->us++, a->i--, a->u++, a->ll--, a->f++, a->d++, a->ld++, a->v--, a->wide++, a->wider--;
    a->pair = swapped(a->pair);
    a->large = next(a->large);
    a->floats = halved(a->floats);
    struct pair chosen = which ? a->pair : (struct pair){0, 0};
    CHECK((which ? a->pair : chosen).first == 7 && (which++, a->large).words[4] == 7);
    struct large copy, other;
    other = copy = a->large;
    other = a->large = copy;
    CHECK(other.words[4] == 7 && ({ a->pair; }).second == 8);
    for (int i = 0; i < which + 1; i++)
        a->array[i] += i;
}

APART static void check(struct all *a) {
    CHECK(a->s == -3 && a->us == 0xffff && a->i == -4 && a->u == 0xfffffffd && a->ll == -6);
    CHECK(a->f == 2.5f && a->d == 3.5 && a->ld == 4.5L && a->p == a && a->v == -7);
    CHECK(a->pair.first == 7 && a->large.words[4] == 7 && a->floats.y == 2 && a->array[2] == 5);
    CHECK(a->narrow == 5 && a->wide == 0x7654322 && a->wider == -10);
}

APART static void small_structs(char *at) {
    struct letters *few = (void *)at;
    struct more_letters *many = (void *)(at + 8);
    struct tagged *tagged = (void *)(at + 40);
    *few = (struct letters){"abcdef"};
    *many = (struct more_letters){"abcdefghijklmnopqrstuvwxyz"};
    *tagged = (struct tagged){1, 2.25};
    *few = shifted(*few), *many = more_shifted(*many), *tagged = doubled(*tagged);
    CHECK(few->text[5] == 'f' && many->text[25] == 'z' && variadic(2, *few, *many) == 2);
    struct tagged local = *tagged;
    CHECK(local.tag == 1 && local.value == 4.5);
}

APART static void short_copies(char *at) {
    long long number = 0x1122334455667788, back;
    memcpy(at, &number, sizeof number);
    memcpy(&back, at, sizeof back);
    CHECK(back == number && *(loose *)at == 0x55667788);
    memset(at, 7, 11), memset(at + 11, 0, 40), strcpy(at + 60, "eleven long");
    CHECK(at[10] == 7 && at[50] == 0 && strlen(at + 60) == 11 && !strcmp(at + 67, "long"));
}

APART static void library(int to, int from, int count) {
    for (int i = 0; i < 96; i++)
        bytes[i] = i;
    memmove(bytes + to, bytes + from, count);
    memcpy(bytes + 128 + from, bytes + to, count);
    CHECK(memcmp(bytes + 128 + from, bytes + to, count) == 0);
    memset(bytes + 256, 0, 96), memset(bytes + 256 + to, 1, count);
    for (int i = 0; i < 96; i++) {
        int is_inside = i >= to && i < to + count;
        CHECK(bytes[i] == (is_inside ? i - to + from : i) && bytes[256 + i] == is_inside);
    }
}

int main(void) {
    for (int offset = 0; offset < 8; offset++) {
        struct all *a = (void *)(bytes + offset);
        fill(a), change(a, 1), check(a);
        small_structs(bytes + offset);
        short_copies(bytes + offset);
    }
    struct all local = {.pair = swapped((struct pair){1, 2}), .large = next((struct large){0})};
    CHECK(local.pair.first == 2 && local.large.words[4] == 1);
    for (int to = 0; to < 18; to++)
        for (int from = 0; from < 18; from++)
            for (int count = 0; count < 50; count += 7)
                library(to, from, count);
}
