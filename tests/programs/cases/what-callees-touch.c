// Each callee reaches its caller's memory in a way that a summary of it could miss.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline)) static
struct pair { int first, second; long rest[4]; };
static int counter, lent, table[4], compared, *kept;
static jmp_buf back;

APART void count(void) { counter++; }
APART void count_below(void) { count(); }
APART void keep(int *p) { kept = p; }
APART void through_kept(void) { *kept += 10; }
APART int *same(int *p) { return p; }
APART int peek(const int *p) { return *p; }
APART void either(int which, int *a, int *b) { *(which ? a : b) += 1; }
APART int both(int *p) { lent = 1; *p = 2; return lent; }
APART void poke(volatile int *p) { *p = 8; puts("poked"); }
APART void rotate(int n, int *a, int *b, int *c) { if (n) { rotate(n - 1, b, c, a); counter++; } else *a = 9; }
APART void odd(int n, int *p);
APART void even(int n, int *p) { if (n) odd(n - 1, p); }
APART void odd(int n, int *p) { ++*p; if (n) even(n - 1, p); }
APART struct pair swapped(struct pair p) { int first = p.first; p.first = p.second; p.second = first; return p; }
APART void clear(void *p, size_t size) { memset(p, 0, size); }
APART void leave(int n) { if (n) { counter = 50; longjmp(back, 1); } }
APART void by_number(long address) { *(int *)(address + 4) = 6; }
static int ascending(const void *a, const void *b) { compared++; return *(const int *)a - *(const int *)b; }
APART int is_thrown(void) { counter = 1; if (setjmp(back)) return counter; leave(counter); return 0; }

int main(void) {
    int x = 1, y = 2, z = 3, list[3] = {3, 1, 2};
    counter = 5; count_below();
    printf("%d\n", counter);
    keep(&x); x = 2; through_kept();
    printf("%d\n", x);
    int *alias = same(&y); y = 3; *alias = 4;
    printf("%d\n", y);
    z = 5; int seen = peek(&z); z = 6;
    printf("%d %d\n", seen, peek(&z));
    int a = 0, b = 0, c = 0, d = 0;
    either(1, &a, &b); either(0, &a, &b); either(0, &a, &b);
    printf("%d %d %d\n", a, b, both(&lent));
    poke(&d);
    printf("%d\n", d);
    a = b = c = 0; rotate(2, &a, &b, &c);
    printf("%d %d %d\n", a, b, c);
    a = 0; even(5, &a);
    printf("%d\n", a);
    struct pair p = {1, 2}, q = swapped(p);
    p.first = 7; clear(&p, sizeof p);
    printf("%d %d %d\n", p.first, q.first, q.second);
    table[1] = 1; by_number((long)table);
    printf("%d %d\n", table[1], is_thrown());
    compared = 0; qsort(list, 3, sizeof *list, ascending);
    char text[8] = "abcdef";
    size_t steps = 0;
    for (size_t i = 0; i < strlen(text); i++, steps++) text[5 - i] = 0;
    printf("%d %d\n", compared > 0, (int)steps);
}
