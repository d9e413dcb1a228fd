// after:
int f(int x) { int unused = x * x + 1; return x; }

int main(void) { return f(2) != 2; }
