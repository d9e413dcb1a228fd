#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#define SAME(a, b) ((a) == (b))
enum colour { RED, GREEN };
int next(void);

static void idle(void) {} //: unused-function
static inline void offered(void) {}
__attribute__((unused)) static void spare(void) {}
static void named(void) {}
void (*hook)(void) = named;

int parameters(int used, int ignored) { return used; } //: unused-parameter
int excused(int cast, __attribute__((unused)) int marked) { (void)cast; return 0; }
int variadic(int last, ...) { va_list rest; va_start(rest, last); va_end(rest); return 0; }

int sizes(int array[10], int *pointer) {
    int local[3];
    if (next()) return sizeof array; //: sizeof-array-argument
    return sizeof array[0] + sizeof pointer + sizeof local;
}

int comparisons(char *s, unsigned u, int n, unsigned char byte, char c, long wide, enum colour e) {
    int all = s == "yes"; //: address
    all += SAME(s, "yes") + ("yes" != 0);
    all += n < u; //: sign-compare
    all += u == -1; //: sign-compare
    all += (byte < u) + (wide < u) + ((n & 7) < u) + (n == 3u) + (e < n) + (abs(n) < u);
    all += u >= 0; //: type-limits
    all += 300 < byte; //: type-limits
    all += c == EOF; //: type-limits
    all += (u > 0) + (byte == 255) + (e >= 0) + (u >= sizeof(struct {}));
    all += 2147483647 + 1; //: overflow
    return all + (2147483647u + 1) + (int)(2147483647l + 1) + sizeof(2147483647 + 1);
}

int statements(int n, volatile int *port) {
    if (n > 9); //: empty-body
    if (n > 8); else n++;
    while (next());
    n == 3; //: unused-value
    *port;
    (void)n;
    n && next();
    if (n)
        n++;
        n--; //: misleading-indentation
    for (int i = 0; i < n; i++);
        next(); //: misleading-indentation
    if (n)
        n++;
    return n;
}

int cases(int n) {
    switch (n) {
    case 0:
    case 1: n++;
    case 2: n++; //: implicit-fallthrough
        // Falls through.
    case 3: n++; __attribute__((__fallthrough__));
    case 4: exit(1);
    case 5: if (next()) return 1; else break;
    case 6: n++;
    default: break;
    }
    return n;
}

int *dangling(void) {
    int local[2] = {0};
    return local + 1; //: return-local-addr
}

int unset(int n) {
    int sum;
    for (int i = 0; i < n; i++) sum += i; //: uninitialized
    return sum;
}

int sometimes(int n) {
    int sign, both, related, left;
    if (n > 0) sign = 1;
    else if (n < 0) sign = -1;
    printf("%d", sign); //: maybe-uninitialized
    if (n) both = 1; else both = 2;
    if (n > 5) left = 1; else return both;
    if (n > 7) related = 1;
    if (n > 7) return related;
    return left;
}

int carried(int n) {
    int previous, total = 0;
    for (int i = 0; i < n; i++) {
        if (i > 0) total += previous;
        previous = next();
    }
    return total;
}
