// after:
int f(int x) { return (2 + 3) * x - 0 + (4 > 5 ? x : 0); }

int main(void) { return f(2) != 10; }
