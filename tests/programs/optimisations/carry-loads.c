// after: fold dce simplify-cfg
void f(int *p, int *end) { do p[0] += p[-1]; while (++p < end); }

int main(void) { int a[] = {1, 2, 3}; f(a + 1, a + 3); return a[2] != 6; }
