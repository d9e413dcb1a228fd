// after:
static int scale = 3;
static int g(int x, int step) { return x * scale + step; }
int f(int x) { return g(x, 4) + g(1, 4); }

int main(void) { return f(2) != 17; }
