// after: fold dce simplify-cfg
int f(const char *s) { int n = 0; while (*s++) n++; return 0; }

int main(void) { return f("abc"); }
