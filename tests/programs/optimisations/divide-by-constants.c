// after: fold dce simplify-cfg
unsigned tenth(unsigned x) { return x / 10; }

#define CHECK(type, divisor) \
  for (unsigned long long i = 0, bits = 1; i < 999; i++, bits = bits * 6364136223846793005 + 1) { \
    volatile type hidden = divisor; \
    type x = i < 260 ? (1ull << i % 64) * (i & 64 ? -1 : 1) - i / 128 : bits >> i % 64; \
    if (x / (type)(divisor) != x / hidden || x % (type)(divisor) != x % hidden) return 1; \
  }
#define ALL(type) CHECK(type, 2) CHECK(type, 3) CHECK(type, 7) CHECK(type, 10) CHECK(type, 641) CHECK(type, -8) \
  CHECK(type, -7) CHECK(type, 0x7fffffff) CHECK(type, 1ull << (8 * sizeof(type) - 1))

int main(void) {
  ALL(int) ALL(unsigned) ALL(long) ALL(unsigned long)
  return tenth(-1) != 429496729;
}
