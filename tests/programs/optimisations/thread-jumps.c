// after: fold dce simplify-cfg
int f(int x) { int found = 0; if (x > 9) found = 1; return found ? x : -1; }

int main(void) { return f(10) != 10 || f(1) != -1; }
