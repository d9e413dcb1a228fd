// after: fold dce simplify-cfg rotate-loops fold dce simplify-cfg
int f(int x, int n) { for (int i = 0; i < n; i++) x *= 3; return x; }

int main(void) { return f(1, 6) != 729 || f(2, 1) != 6; }
