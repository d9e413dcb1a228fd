// after: fold dce simplify-cfg
int f(int n) { int x = 1; while (n--) if (x != 1) x = 2; return x; }

int main(void) { return f(5) != 1; }
