// after: fold dce simplify-cfg
int f(int x, int y) { int less = 0; if (x < y) less = 1; return less; }

int main(void) { return f(1, 2) != 1 || f(2, 1) != 0; }
