/* `asm goto`, on either target. It exits with the line that is wrong. */
#define CHECK(condition) if (!(condition)) return __LINE__

#ifdef __x86_64__
#define SIGN "incq %0; testq %1, %1; js %l[negative]; jz %l4"
#else
#define SIGN "addi %0, %0, 1; bltz %1, %l[negative]; beqz %1, %l4"
#endif

static inline long classify(long x, long tally) {
  __asm__ goto(SIGN : "+&r"(tally) : "r"(x) : "cc" : negative, zero);
  return 100 + tally;
negative:
  return 200 + tally;
zero:
  return 300 + tally;
}

int main(int argc, char **argv) {
  CHECK(classify(argc, 1) == 102);
  CHECK(classify(-argc, 2) == 203);
  CHECK(classify(argc - 1, 3) == 304);
  return 0;
}
