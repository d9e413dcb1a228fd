// after: fold dce
int f(int a, int b) { return (a + 3) + (b + 4); }

int main(void) { return f(1, 2) != 10; }
