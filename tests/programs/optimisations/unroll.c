// after: fold dce simplify-cfg rotate-loops fold dce simplify-cfg
int f(int x) { for (int i = 0; i < 3; i++) x *= x; return x; }

int main(void) { return f(2) != 256; }
