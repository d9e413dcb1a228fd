// after:
static int square(int x) { return x * x; }
int f(int x) { return square(x) + 1; }

int main(void) { return f(3) != 10; }
