// after: fold dce simplify-cfg
int abs(int);
int f(int x) { if (x >= 0) return x; return abs(x) + x; }

int main(void) { return f(3) != 3 || f(-3) != 0; }
