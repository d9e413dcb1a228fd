/* Walks the stack through each shape of frame with the host's unwinder. */
#include <alloca.h>
#include <execinfo.h>
#include <stdio.h>

#define KEPT __attribute__((noinline))

static int depth;
static volatile long sink;

KEPT void innermost(char *room) {
  void *frames[32];
  depth = backtrace(frames, 32);
  sink = *room;
}

KEPT long moving(long size) {
  char *room = alloca(size);
  *room = 1;
  innermost(room);
  return size + *room;
}

KEPT long large(long a, long b) {
  volatile char room[70000];
  room[a] = 2;
  return moving(a) * b + room[a] + a;
}

/* Its prologue comes after the test, and an epilogue lies before the second call. */
KEPT long late(long a, long b) {
  if (a == 0) return 0;
  if (a == 1) return large(b, a) + b;
  return large(a, b) - a * b;
}

int main(int argc, char **argv) {
  char room = 0;
  innermost(&room);
  int outer = depth;
  for (int way = 1; way <= 2; way++) {
    sink = late(argc * way, argc + 8);
    printf("%d\n", depth - outer);
  }
  return 0;
}
