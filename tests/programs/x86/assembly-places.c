/* Operands of inline assembly outside the ordinary registers. It exits with the line that is wrong. */
#define CHECK(condition) if (!(condition)) return __LINE__

typedef int v4 __attribute__((vector_size(16)));
typedef short v4s __attribute__((vector_size(8)));
static volatile long one = 1;
static long table[4] = {10, 20, 30, 40};

static int x87(void) {
  /* Were any value left behind, the stack would overflow in eight rounds. */
  for (int round = 0; round < 20; round++) {
    long double x = -17 * one, y = 5;
    unsigned short status;
    __asm__("fabs" : "+t"(x));
    __asm__("fprem; fnstsw %%ax" : "+t"(x), "=a"(status) : "u"(y));
    CHECK(x == 2);
    long whole;
    __asm__("fistpll %0" : "=m"(whole) : "t"(x + 5) : "st");
    CHECK(whole == 7);
    double scaled;
    __asm__("fyl2x" : "=t"(scaled) : "0"(8.0f * one), "u"(y) : "st(1)");
    CHECK(scaled == 15);
    float fraction, exponent;
    __asm__("fxtract" : "=t"(fraction), "=u"(exponent) : "0"(12.0 * one));
    CHECK(fraction == 1.5f && exponent == 3);
    __asm__("fsub %1, %0" : "+t"(x) : "f"(y));
    CHECK(x == -3);
  }
  return 0;
}

static int pairs_and_flags(void) {
  unsigned __int128 product;
  __asm__("mulq %2" : "=A"(product) : "a"(one << 63), "rm"(6 * one));
  CHECK(product == (unsigned __int128)3 << 64);
  __asm__("addq $5, %%rax; adcq $1, %%rdx" : "+A"(product));
  CHECK(product == ((unsigned __int128)4 << 64) + 5);
  unsigned word = -one;
  _Bool carry;
  long zero, greater;
  __asm__("addl $1, %0" : "+r"(word), "=@ccc"(carry), "=@ccz"(zero), "=@ccnle"(greater));
  CHECK(word == 0 && carry && zero == 1 && greater == 0);
  return 0;
}

static int vectors_and_structs(void) {
  v4 a = {1, 2, 3, one}, b = {10, 20, 30, 40}, c;
  __asm__("paddd %1, %0" : "+x"(a) : "x"(b));
  __asm__("pshufd $0x1b, %1, %0" : "=x"(c) : "xm"(a + a));
  CHECK(c[0] == 82 && c[3] == 22);
  register v4 last __asm__("xmm15") = c;
  __asm__("psubd %1, %%xmm15" : "+x"(last) : "x"(b));
  CHECK(last[0] == 72 && last[3] == -18);
  v4s small = {1, 2, 3, 4};
  __asm__("paddw %0, %0" : "+x"(small));
  CHECK(small[3] == 8);
  struct { short low, high; } both = {1, 2}, turned;
  __asm__("roll $16, %0" : "=r"(turned) : "0"(both));
  CHECK(turned.low == 2 && turned.high == 1);
  struct { unsigned bits : 5; } field = {3};
  __asm__("incl %k0" : "+r"(field.bits));
  CHECK(field.bits == 4);
  return 0;
}

static int letters(void) {
  short narrow = 7;
  long second, negated;
  __asm__("inc%z0 %0" : "+m,r"(narrow));
  __asm__("movq %H[from], %[to]" : [to] "=r"(second) : [from] "o"(table[2]));
  __asm__("addq $%n1, %0" : [x] "=r"(negated) : "i"(4), "[x]"(one));
  CHECK(narrow == 8 && second == 40 && negated == -3);
  register long scratch __asm__("r11") = one;
  __asm__("addq %%r11, %%r11" : "+r"(scratch));
  CHECK(scratch == 2);
  __asm__ volatile("jmp 1f; 2: jmp 3f");
  __asm__ volatile("ud2; 1: jmp 2b; 3:");
  __asm__ volatile(".set step, 2");
  __asm__ volatile(".set step, step + 3; addq $step, %0" : "+r"(second));
  CHECK(second == 45);
  return 0;
}

static int crowds(void) {
  long kept = 3 * one, sum = 0, *next = table;
  __asm__("movq $0, %%rbx; addq (%1), %0; addq $8, %1; addq (%1), %0; addq (%2), %0"
          : "+&r"(sum), "+&r"(next)
          : "r"(table + 3)
          : "0", "3", "rcx", "rdx", "r8", "r9", "r10", "r11", "r13", "r14", "43", "memory");
  CHECK(sum == 70 && next == table + 1 && kept == 3);

  long a = one, b = 2 * a, c = 3 * a, d = 4 * a, e = 5 * a, f = 6 * a, g = 7 * a;
  long h = 8 * a, i = 9 * a, j = 10 * a, k = 11 * a, l = 12 * a, m = 13 * a, n = 14 * a;
  __asm__("addq %1, %0; addq %2, %1; addq %3, %2; addq %4, %3; addq %5, %4; addq %6, %5; addq %7, %6\n"
          "addq %8, %7; addq %9, %8; addq %10, %9; addq %11, %10; addq %12, %11; addq %13, %12; negq %13"
          : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g), "+r"(h), "+r"(i), "+r"(j),
            "+r"(k), "+r"(l), "+r"(m), "+r"(n));
  CHECK(a == 3 && d == 9 && h == 17 && l == 25 && m == 27 && n == -14 && kept == 3);

  /* More than there are registers: the rest are in memory. */
  __asm__("addq %1, %0; addq %2, %0; addq %3, %0; addq %4, %0; addq %5, %0; addq %6, %0; addq %7, %0\n"
          "addq %8, %0; addq %9, %0; addq %10, %0; addq %11, %0; addq %12, %0; addq %13, %0\n"
          "addq %14, %0; addq %15, %0; addq %16, %0; addq %17, %0; addq %18, %0"
          : "+&r"(sum)
          : "g"(a), "g"(b), "g"(c), "g"(d), "g"(e), "g"(f), "g"(g), "rm"(h), "rm"(i), "rm"(j), "rm"(k),
            "rm"(l), "rm"(m), "rm"(n), "rm"(kept), "m"(next[0]), "m"(next[1]), "m"(table[3]));
  CHECK(sum == 70 + 195 - 14 + 3 + 90);
  return 0;
}

int main(void) { return x87() ?: pairs_and_flags() ?: vectors_and_structs() ?: letters() ?: crowds(); }
