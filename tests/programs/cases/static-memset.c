// A file's own static memset, always called with zero, does not change what the compiler's generated fills do.
#include <stddef.h>
int printf(const char *, ...);
static unsigned char screen[200], table[200];
__attribute__((noinline)) static void *memset(void *to, int byte, size_t n) {
    unsigned char *p = to;
    unsigned long word = (unsigned char)byte * (~0ul / 255);
    while (n && (size_t)p % sizeof word) *p++ = byte, n--;
    for (; n >= 4 * sizeof word; p += 4 * sizeof word, n -= 4 * sizeof word) {
        unsigned long __attribute__((may_alias)) *w = (void *)p;
        w[0] = w[1] = w[2] = w[3] = word;
    }
    while (n--) *p++ = byte;
    return to;
}
void clear_screen(size_t n) { memset(screen, 0, n); }
void clear_table(size_t n) { memset(table, 0, n); }
__attribute__((noinline)) void draw_line(int width) {
    for (int i = 0; i < width; i++) screen[i] = '-';
}
int main(int argc, char **argv) {
    clear_screen(199 + argc);
    clear_table(199 + argc);
    draw_line(9 + argc);
    printf("[%s]\n", screen);
    return 0;
}
