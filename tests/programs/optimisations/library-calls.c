// after:
double sqrt(double);
double f(double x) { return sqrt(x); }

int main(void) { return f(9) != 3 || f(-1) == f(-1); }
