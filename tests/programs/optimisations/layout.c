// after: fold dce simplify-cfg
void abort(void) __attribute__((noreturn));
int f(int x) { if (x < 0) abort(); return x; }

int main(void) { return f(1) != 1; }
