/* Crashes in the way that its argument names, a few calls deep. */
#include <stdlib.h>
#include <string.h>

char *volatile nothing;
void (*volatile nowhere)(void);

__attribute__((noinline)) int endless(volatile int depth) { return endless(depth + 1) + depth; }

__attribute__((noinline)) int inner(int how) {
  volatile char large[70000 + how];
  large[0] = 0;
  switch (how) {
  case 'a': abort();
  case 'b': __builtin_trap();
  case 'c': return strlen(nothing) + large[0];
  case 'd': *(volatile char *)"constant" = 1; break;
  case 'e': return endless(0) + large[0];
  case 'f': nowhere(); break;
  case 'g': return nothing[1l << 40];
  case 'h': for (;;) nothing = malloc(4096);
  }
  return large[0];
}

__attribute__((noinline)) int outer(int how) { return inner(how) + 1; }

int main(int argc, char **argv) { return outer(argv[1][0]) + 1; }
