/* The searches and comparisons against plain loops: at every alignment and length, and hard against
   a page that allows nothing on either side. It prints each wrong result. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* The longest has single vectors, several groups of them, and single ones again. */
enum { PAGE = 4096, AREA = 3 * PAGE, LONGEST = 420 };

static int failures;

#define EXPECT(actual, expected) \
    if ((actual) != (expected) && failures++ < 20) \
        printf("%s is wrong for %zu bytes at %#zx\n", #actual, length, (size_t)string % PAGE)

static unsigned below(unsigned limit) {
    static unsigned long long state = 1;
    return ((state = state * 6364136223846793005 + 1442695040888963407) >> 33) % limit;
}

static char *fenced_area(void) {
    char *pages = mmap(0, AREA + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mprotect(pages + PAGE, AREA, PROT_READ | PROT_WRITE) != 0)
        abort();
    return pages + PAGE;
}

static char *areas[2];

static int sign(int number) { return (number > 0) - (number < 0); }

static char *plain_find(char *start, size_t count, char byte, int is_last) {
    char *found = NULL;
    for (size_t index = 0; index < count; index++)
        if (start[index] == byte && (is_last || !found))
            found = start + index;
    return found;
}

static int plain_compare(const char *left, const char *right, size_t count, int ends_at_zero) {
    for (size_t index = 0; index < count; index++)
        if (left[index] != right[index] || (ends_at_zero && !left[index]))
            return sign((unsigned char)left[index] - (unsigned char)right[index]);
    return 0;
}

static char *plain_substring(char *haystack, size_t size, const char *needle, size_t length) {
    for (size_t place = 0; place + length <= size; place++)
        if (plain_compare(haystack + place, needle, length, 0) == 0)
            return haystack + place;
    return NULL;
}

static size_t plain_span(const char *string, char *set, size_t members, int is_inside) {
    size_t length = 0;
    while (string[length] && !plain_find(set, members, string[length], 0) != is_inside)
        length++;
    return length;
}

/* Room for a second string: near either fence, or across two pages. */
static char *second_place(size_t size) {
    size_t places[] = {0, AREA - size, AREA - size - below(40), PAGE - below(size < PAGE ? size + 40 : 40), below(PAGE)};
    return areas[1] + places[below(5)];
}

/* The wanted byte, and the zero, also lie just outside the string, where they must not be found. */
static void try_searches(char *string, size_t length) {
    char wanted = "x\x80\xff"[below(3)], *end = string + length;
    for (char *next = string - 40; next < end + 40; next++)
        if (next >= areas[0] && next < areas[0] + AREA)
            *next = next < string || next > end ? wanted * below(2) : 'a' + below(2);
    *end = 0;
    for (int round = 0; round < 3; round++) {
        char *first = plain_find(string, length, wanted, 0), *last = plain_find(string, length, wanted, 1);
        size_t count = below(length + 1);
        EXPECT(strlen(string), length);
        EXPECT(strnlen(string, count), count);
        EXPECT(strnlen(string, -1), length);
        EXPECT(strnlen(string + count + 1, length - count), length - count - (count < length));
        EXPECT(strchr(string, wanted), first);
        EXPECT(strchr(string, 256), end);
        EXPECT(strchrnul(string, wanted), first ? first : end);
        EXPECT(strrchr(string, wanted), last);
        EXPECT(strrchr(string, 256), end);
        EXPECT(memchr(string, 0, -1), end);
        EXPECT(memchr(string, wanted, count), plain_find(string, count, wanted, 0));
        EXPECT(memchr(string + 1, wanted, length), plain_find(string + 1, length, wanted, 0));
        EXPECT(memrchr(string, wanted, count), plain_find(string, count, wanted, 1));
        EXPECT(memrchr(string + 1, wanted, length), plain_find(string + 1, length, wanted, 1));

        size_t members = below(20);
        char *set = second_place(members + 1);
        for (int is_inside = 0; is_inside < 2; is_inside++) {
            for (size_t index = 0; index < members; index++)
                set[index] = is_inside ? 'a' + (members - 1 - index) : index + 1 < members ? 'A' + index : wanted;
            set[members] = 0;
            size_t span = plain_span(string, set, members, is_inside);
            if (is_inside) {
                EXPECT(strspn(string, set), span);
            } else {
                EXPECT(strcspn(string, set), span);
                EXPECT(strpbrk(string, set), span < length ? string + span : NULL);
            }
        }

        /* With only two letters, a needle nearly fits in many places. */
        size_t size = below(below(2) && length > 12 ? 12 : length + 1);
        char *needle = second_place(size + 1);
        memcpy(needle, below(2) ? end - size : string + below(length - size + 1), size);
        needle[size] = 0;
        if (size > 0 && below(2))
            needle[below(size)] = below(2) ? wanted : 'a';
        char *found = plain_substring(string, length, needle, size);
        EXPECT(strstr(string, needle), found);
        EXPECT(memmem(string, length, needle, size), found);
        EXPECT(memmem(string + 1, length, needle, size + 1), plain_substring(string + 1, length, needle, size + 1));

        char *other = memcpy(second_place(length + 1), string, length + 1);
        if (round > 0)
            other[below(length + 1)] ^= below(2) ? 0x80 : 'a';
        EXPECT(sign(strcmp(string, other)), plain_compare(string, other, -1, 1));
        EXPECT(sign(strncmp(other, string, -1)), plain_compare(other, string, -1, 1));
        EXPECT(sign(strncmp(string, other, count)), plain_compare(string, other, count, 1));
        EXPECT(sign(strncmp(string + 1, other + 1, length)), plain_compare(string + 1, other + 1, length, 1));
        EXPECT(sign(memcmp(string, other, count)), plain_compare(string, other, count, 0));
        EXPECT(sign(memcmp(other + 1, string + 1, length)), plain_compare(other + 1, string + 1, length, 0));

        if (length > 0)
            string[below(length)] = wanted;
    }
}

/* A block with no zero in it may end at the fence. */
static void try_unterminated(size_t length) {
    char *string = memset(areas[0] + AREA - length, 'a', length), *other = memset(second_place(length), 'a', length);
    EXPECT(strnlen(string, length), length);
    EXPECT(strncmp(string, other, length), 0);
    EXPECT(strncmp(other, string, length), 0);
}

/* Each of these takes minutes if its time is not linear. */
static void try_worst_cases(void) {
    size_t length = 1 << 23, size = length / 2, count = 0;
    char *string = memset(calloc(length + 1, 1), 'a', length), *needle = memset(calloc(size + 1, 1), 'a', size);
    needle[size - 2] = string[length - 2] = 'b';
    EXPECT(strstr(string, needle), string + length - size);
    EXPECT(memmem(string, length - 1, needle, size), NULL);
    for (char *next = string; (next = strstr(next, "aaaa")); next += 4)
        count++;
    EXPECT(count, length / 4 - 1);
}

static void try_all(void) {
    for (size_t length = 0; length <= LONGEST; length++) {
        for (size_t offset = 0; offset < 128; offset++)
            try_searches(areas[0] + AREA - 1 - length - offset, length);
        for (int round = 0; round < 8; round++) {
            try_searches(areas[0] + round * below(8), length);
            try_searches(areas[0] + PAGE - below(round % 2 ? 40 : length + 1), length);
            try_searches(areas[0] + below(PAGE), round ? length : below(2 * PAGE - 1));
            try_unterminated(length);
        }
    }
    try_worst_cases();
}

int main(void) {
    areas[0] = fenced_area(), areas[1] = fenced_area();
    try_all();
    /* Again, as on a processor that has only SSE2. */
    extern char __has_avx2;
    if (__has_avx2 != !!__builtin_cpu_supports("avx2"))
        puts("the library is wrong about AVX2");
    __has_avx2 = 0;
    try_all();
}
