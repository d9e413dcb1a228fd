// after: fold dce simplify-cfg
int a[4][3];

void f(int n) { for (int i = 0; i < 3; i++) for (int j = 0; j < n; j++) a[j][i] += i - j; }

int main(void) { f(4); return a[3][1] != -2; }
