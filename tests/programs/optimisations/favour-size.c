// after: fold dce simplify-cfg
void complain(void);

int product(int a, int b, int c) {
  if (__builtin_expect(a < 0, 0)) complain();
  if (__builtin_expect(b < 0, 0)) complain();
  return a * b * c;
}

void complain(void) {}

int main(void) { return product(2, -3, 4) != -24; }
