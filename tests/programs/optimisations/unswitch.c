// after: fold dce simplify-cfg
int f(int n, int up) { int x = 1; do x = up ? x * 3 : x + n; while (--n); return x; }

int main(void) { return f(2, 1) != 9 || f(2, 0) != 4; }
