// after: fold dce simplify-cfg
int f(int n) { int sum = 0; for (int i = 0; i < n; i++) sum += i; return sum; }

int main(void) { return f(4) != 6 || f(0) != 0; }
