// after: fold dce simplify-cfg rotate-loops fold dce simplify-cfg
int f(int *a, int n) { int sum = 0; for (int i = 0; i < n; i++) sum += a[i]; return sum; }

int main(void) { return f((int[]){1, 2, 3}, 3) != 6; }
