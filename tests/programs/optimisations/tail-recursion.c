// after: fold dce simplify-cfg
int f(int n) { return n < 2 ? 1 : n * f(n - 1); }

int main(void) { return f(5) != 120; }
