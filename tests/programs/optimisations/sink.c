// after: fold dce simplify-cfg
int f(int x, int y) { int product = x * y; if (x > 5) return product; return 0; }

int main(void) { return f(6, 2) != 12 || f(1, 2) != 0; }
