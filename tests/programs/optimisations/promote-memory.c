// after: fold dce simplify-cfg
void f(int *sum, int n) { do *sum += n; while (--n); }

int main(void) { int x = 0; f(&x, 4); return x != 10; }
