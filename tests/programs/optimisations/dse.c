// after:
void f(int *p, int x) { *p = 0; *p = x; }

int main(void) { int x; f(&x, 2); return x != 2; }
