// after: fold
#include <string.h>
long f(const char *p) { long x; memcpy(&x, p, sizeof x); return x + strlen("four"); }

int main(void) { return f("\1\0\0\0\0\0\0") != 5; }
