// after: fold
int f(int *a, int i) { return a[i + 1]; }

int main(void) { return f((int[]){1, 2, 3}, 1) != 3; }
