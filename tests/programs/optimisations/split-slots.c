// after: fold
int f(int x, int y) { struct { int x, y; } p = {x, y}; return p.y; }

int main(void) { return f(1, 2) != 2; }
