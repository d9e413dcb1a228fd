// after: inline
static int square(int x) { return x * x; }
int f(int x) { return square(square(x)); }

int main(void) { return f(3) != 81; }
