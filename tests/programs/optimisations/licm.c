// after: fold dce simplify-cfg
int f(int x, int y, int n) { int sum = 0; do sum += x * y; while (--n); return sum; }

int main(void) { return f(2, 3, 4) != 24; }
