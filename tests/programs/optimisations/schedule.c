// after: fold dce simplify-cfg
int weigh(const int *p, const int *q) { return (*p + 1) * (*q + 2); }

int main(void) {
  int a = 3, b = 4;
  return weigh(&a, &b) != 24;
}
