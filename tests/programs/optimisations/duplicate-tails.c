// after: fold dce simplify-cfg
int steps(unsigned n) {
  int count = 0;
  do {
    n = n & 1 ? 3 * n + 1 : n / 2;
    count++;
  } while (n != 1);
  return count;
}

int main(void) { return steps(6) != 8; }
