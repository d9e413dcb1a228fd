/* GNU's order for names with version numbers: 000, 00, 01, 010, 09, 0, 1, 9, 10. */
#define _GNU_SOURCE
#include <ctype.h>
#include <string.h>

int strverscmp(const char *left, const char *right) {
    const unsigned char *a = (const unsigned char *)left, *b = (const unsigned char *)right;
    /* Find the first difference, and the start of the run of digits that leads up to it. */
    size_t at = 0, run = 0;
    for (; a[at] && a[at] == b[at]; at++)
        run = isdigit(a[at]) ? run : at + 1;
    int by_bytes = a[at] - b[at];
    if (!isdigit(a[run]) || !isdigit(b[run]))
        return by_bytes;
    if (a[run] != '0' && b[run] != '0') {
        /* Of two integers, the longer is the greater. */
        while (isdigit(a[at]) && isdigit(b[at]))
            at++;
        return isdigit(a[at]) ? 1 : isdigit(b[at]) ? -1 : by_bytes;
    }
    /* A fraction comes before the bare zeros with which it starts. */
    int after_zeros = at > run && strspn(left + run, "0") >= at - run;
    return after_zeros && !isdigit(a[at]) != !isdigit(b[at]) ? (isdigit(a[at]) ? -1 : 1) : by_bytes;
}
