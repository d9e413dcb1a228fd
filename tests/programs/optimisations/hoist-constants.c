// after: fold dce simplify-cfg
unsigned f(unsigned x, int n) { do x *= 1000003; while (--n); return x; }

int main(void) { return f(1, 1) != 1000003; }
