// after:
int f(int *p, int x) { *p = x; return (x + 1) * (*p + 1); }

int main(void) { int x; return f(&x, 2) != 9; }
