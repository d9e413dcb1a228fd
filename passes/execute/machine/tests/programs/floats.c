/* Runs every F and D operation in every rounding mode on awkward operands, and prints a hash of the
   results and flags of each. usage: floats [rounds] */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef uint64_t u64;

static u64 state = 1;
static u64 next(void) {
  state ^= state << 13, state ^= state >> 7, state ^= state << 17;
  return state;
}

/* Exponents gather where results overflow, underflow, cancel or stop fitting an integer. */
static u64 operand(int is_double) {
  int fraction_bits = is_double ? 52 : 23, top = is_double ? 2047 : 255, bias = top / 2;
  int centres[] = {0, top, bias, bias, bias, bias + 31, bias + 63, bias / 2, bias + bias / 2, bias - 127};
  int exponent = next() % 8 ? centres[next() % 10] + (int)(next() % 5) - 2 : (int)(next() % top);
  exponent = exponent < 0 ? 0 : exponent > top ? top : exponent;
  u64 any = next(), fractions[] = {0, -1, 1, -2, any, any, any << next() % 53, ~(any >> next() % 64)};
  u64 bits = (u64)exponent << fraction_bits | (fractions[next() % 8] & ((1ull << fraction_bits) - 1));
  if (is_double) return bits | next() << 63;
  return bits | (next() & 1) << 31 | (next() % 64 ? -1ull << 32 : next() << 32);
}

static int rounds;

/* The operands are in ft0 to ft2 and t0; the result is in ft3 or t1. */
#define CHECK(is_double, text)                                                                  \
  for (u64 mode = 0; mode < 5; mode++) {                                                        \
    u64 hash = 0;                                                                               \
    for (int i = 0; i < rounds; i++) {                                                          \
      u64 a = operand(is_double), b = operand(is_double), c = operand(is_double), f, x, flags;  \
      u64 integer = (next() % 2 ? 1 : -1) * (next() >> next() % 64);                            \
      __asm__ volatile("fmv.d.x ft0, %3; fmv.d.x ft1, %4; fmv.d.x ft2, %5; mv t0, %6;"          \
                       "fmv.d.x ft3, zero; li t1, 0; fsflags %7;" text ";"                      \
                       "frflags %2; fmv.x.d %0, ft3; mv %1, t1"                                 \
                       : "=r"(f), "=r"(x), "=r"(flags)                                          \
                       : "r"(a), "r"(b), "r"(c), "r"(integer), "r"(next() % 4 == 0)             \
                       : "ft0", "ft1", "ft2", "ft3", "t0", "t1");                               \
      if (i == 0) __asm__ volatile("fsrm %0" : : "r"(mode));                                    \
      hash = ((hash ^ hash >> 29) + f + 3 * x + 5 * flags) * 0x9e3779b97f4a7c15;                \
    }                                                                                           \
    printf("%s, frm %d: %016llx\n", text, (int)mode, (unsigned long long)hash);                 \
  }

#define ROUNDED(is_double, text)                                                                \
  CHECK(is_double, text) CHECK(is_double, text ", rtz") CHECK(is_double, text ", rdn")          \
  CHECK(is_double, text ", rup") CHECK(is_double, text ", rne") CHECK(is_double, text ", rmm")

#define PRECISION(is_double, p)                                                                 \
  ROUNDED(is_double, "fadd." p " ft3, ft0, ft1") CHECK(is_double, "fsub." p " ft3, ft0, ft1")   \
  CHECK(is_double, "fmul." p " ft3, ft0, ft1") CHECK(is_double, "fdiv." p " ft3, ft0, ft1")     \
  CHECK(is_double, "fsqrt." p " ft3, ft0") CHECK(is_double, "fclass." p " t1, ft0")             \
  CHECK(is_double, "fmadd." p " ft3, ft0, ft1, ft2")                                            \
  CHECK(is_double, "fmsub." p " ft3, ft0, ft1, ft2")                                            \
  CHECK(is_double, "fnmadd." p " ft3, ft0, ft1, ft2")                                           \
  CHECK(is_double, "fnmsub." p " ft3, ft0, ft1, ft2")                                           \
  CHECK(is_double, "fmul." p " ft2, ft0, ft1; fmsub." p " ft3, ft0, ft1, ft2")                  \
  CHECK(is_double, "fsgnj." p " ft3, ft0, ft1") CHECK(is_double, "fsgnjn." p " ft3, ft0, ft1")  \
  CHECK(is_double, "fsgnjx." p " ft3, ft0, ft1") CHECK(is_double, "fmin." p " ft3, ft0, ft1")   \
  CHECK(is_double, "fmax." p " ft3, ft0, ft1") CHECK(is_double, "feq." p " t1, ft0, ft1")       \
  CHECK(is_double, "flt." p " t1, ft0, ft1") CHECK(is_double, "fle." p " t1, ft0, ft1")         \
  ROUNDED(is_double, "fcvt.w." p " t1, ft0") ROUNDED(is_double, "fcvt.wu." p " t1, ft0")        \
  ROUNDED(is_double, "fcvt.l." p " t1, ft0") ROUNDED(is_double, "fcvt.lu." p " t1, ft0")        \
  CHECK(is_double, "fcvt." p ".w ft3, t0") CHECK(is_double, "fcvt." p ".wu ft3, t0")            \
  ROUNDED(is_double, "fcvt." p ".l ft3, t0") ROUNDED(is_double, "fcvt." p ".lu ft3, t0")

int main(int argc, char **argv) {
  rounds = argc > 1 ? atoi(argv[1]) : 1000;
  PRECISION(0, "s")
  PRECISION(1, "d")
  ROUNDED(1, "fcvt.s.d ft3, ft0")
  CHECK(0, "fcvt.d.s ft3, ft0")
}
