// after: inline
static int square(int x) { return x * x; }
int f(int x) { return square(x); }

int main(void) { return f(3) != 9; }
