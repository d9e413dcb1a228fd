// after:
void f(unsigned char *p, int x) { unsigned char low = x; *p = low + 1; }

int main(void) { unsigned char c; f(&c, 257); return c != 2; }
