/* Runs each of `cases`, which the test writes from the table of intrinsics, on seeded operands. It
   prints a hash of all that the intrinsic gave and stored. */
#include <stdio.h>
#include <string.h>
#include <x86intrin.h>

#define ROUNDS 200

typedef union {
  _Alignas(32) unsigned char bytes[32];
  unsigned words[8];
  unsigned long long longs[4];
  float floats[8];
  double doubles[4];
} Operand;

static Operand in[32], out[12], memory[8];

#define IN(type, index) (*(type *)&in[index])
#define OUT(type, index) (*(type *)&out[index])

/* A letter for the result and then for each operand: `f` and `d` for floats and doubles, `F` and `D`
   for those without NaNs, `x` for small indices, `z` for no zero, `n` for any other integers. */
struct Case { const char *name, *kinds; int result_bytes; void (*run)(void); };

#include "cases.h"

static unsigned long long state;

static unsigned long long next(void) {
  state ^= state << 13, state ^= state >> 7, state ^= state << 17;
  return state;
}

static double real(int may_be_nan) {
  static const double special[] = {0.0, -0.0, 0.5, -2.5, 1.5, 3e9, -1e19, 1e-40, 65520, __builtin_inf(), __builtin_nan("")};
  if (next() % 4 == 0) return special[next() % (10 + may_be_nan)];
  double whole = (int)next() % 40000;
  return next() % 2 ? whole / 16 : whole / 7;
}

static void fill(Operand *operand, char kind) {
  static const unsigned char edges[] = {0, 0, 1, 0x7f, 0x80, 0xff, 0xff, 'a'};
  int style = next() % 6;
  for (int i = 0; i < 4; i++) operand->longs[i] = style == 0 ? next() % 70 : next();
  for (int i = 0; i < 8 && style == 1; i++) operand->words[i] = next() % 40;
  for (int i = 0; i < 32 && style == 2; i++) operand->bytes[i] = edges[next() % 8];
  for (int i = 0; i < 8 && (kind == 'f' || kind == 'F'); i++) operand->floats[i] = real(kind == 'f');
  for (int i = 0; i < 4 && (kind == 'd' || kind == 'D'); i++) operand->doubles[i] = real(kind == 'd');
  for (int i = 0; i < 4 && kind == 'x'; i++) operand->longs[i] = next() % 16;
  if (kind == 'z') operand->words[0] |= 1u << next() % 32;
}

static void run(int index) {
  const char *kinds = cases[index].kinds;
  unsigned long long hash = 0;
  state = 0x9e3779b97f4a7c15;
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 0; kinds[i + 1]; i++) {
      fill(&in[i], kinds[i + 1]);
      /* Comparisons need some equal lanes. */
      if (i > 0 && kinds[i + 1] == kinds[i] && next() % 3 == 0) memcpy(&in[i], &in[i - 1], 8 << next() % 3);
    }
    for (int i = 0; i < 8; i++) fill(&memory[i], 'n');
    memset(out, 0, sizeof out);
    cases[index].run();
    for (Operand *result = out; result < out + 12; result++) {
      /* Which NaN comes out depends on the order of the operands, which a compiler may choose. */
      for (int i = 0; i < 8 && kinds[0] == 'f'; i++)
        if (result->floats[i] != result->floats[i]) result->words[i] = -1;
      for (int i = 0; i < 4 && kinds[0] == 'd'; i++)
        if (result->doubles[i] != result->doubles[i]) result->longs[i] = -1;
      for (int i = 0; i < cases[index].result_bytes; i++) hash = hash * 1000003 + result->bytes[i];
    }
    for (int i = 0; i < 64; i++) hash = hash * 1000003 + memory[i / 8].words[i % 8];
  }
  printf("%s %llx\n", cases[index].name, hash);
}

int main(void) {
  for (int index = 0; index < sizeof cases / sizeof *cases; index++) run(index);
}
