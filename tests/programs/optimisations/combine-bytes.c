// after: fold gvn dce
unsigned f(const unsigned char *p) { return p[0] | p[1] << 8; }

int main(void) { unsigned char bytes[] = {1, 2}; return f(bytes) != 513; }
