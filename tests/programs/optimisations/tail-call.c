// after: fold dce simplify-cfg
int abs(int);
int f(int x) { return abs(x + 1); }

int main(void) { return f(-3) != 2; }
