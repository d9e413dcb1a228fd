// after:
int f(int x) { if (x) {} else {} return x; }

int main(void) { return f(2) != 2; }
