/* Each constraint and operand letter of inline assembly. It exits with the line that is wrong. */
#define CHECK(condition) if (!(condition)) return __LINE__

static long global = 40;

int main(int argc, char **argv) {
  unsigned low = 0xffffffff, high;
  __asm__("mull %2" : "+a"(low), "=d"(high) : "r"(argc + 1) : "cc");
  CHECK(low == 0xfffffffe && high == 1);

  char from[8] = "abcdefg", to[8];
  void *source = from, *target = to;
  unsigned long count = sizeof from;
  __asm__ volatile("rep movsb" : "+S"(source), "+D"(target), "+c"(count) : : "memory");
  CHECK(to[6] == 'g' && count == 0 && target == to + 8);

  int word = 0x1234;
  __asm__("xchgb %b0, %h0" : "+Q"(word));
  CHECK(word == 0x3412);
  __asm__("rolw %1, %w0" : "+r"(word) : "I"(8));
  CHECK(word == 0x1234);
  __asm__("add{l|}{ %2, %0| %0, %2}" : "=r"(word) : "0"(word), "i"(2));
  CHECK(word == 0x1236);

  long sum;
  __asm__("leaq %c2(%q1), %0" : "=b"(sum) : "r"((long)argc), "n"(6));
  CHECK(sum == 7);
  __asm__("incq %0; addl %k1, %k1" : "+m"(global), "+r"(sum));
  CHECK(global == 41 && sum == 14);

  double root = 6.25;
  __asm__("sqrtsd %0, %0" : "+x"(root));
  CHECK(root == 2.5);

  register long fourth __asm__("r10") = sum;
  __asm__("xorl %%ebx, %%ebx; movq %%r10, %0" : "=r"(global) : "r"(fourth) : "rbx", "%r11");
  CHECK(global == 14 && sum == 14);
  return 0;
}
