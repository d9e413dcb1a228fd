// after:
int f(const int *p) { return *p; }

int main(void) { int x = 5; return f(&x) != 5; }
