// Loops that are rotated, unrolled, narrowed and strength-reduced, and values that outlive calls.
volatile int seen;
int table[6] = { 3, 1, 4, 1, 5, 9 };

__attribute__((noinline)) int use(int x) {
    seen = x;
    return x & 3;
}

__attribute__((noinline)) long loops(int n, int *p) {
    long sum = 100;
    int last = -1, i;
    for (i = 0; i < n; i++) {
        int element = p[i];
        sum += element * use(i);
        if (element == 5)
            break;
        last = i;
    }
    unsigned char low = sum * 77;
    use(low & 15);
    for (int k = 0; k < 3; k++)
        sum = sum * 2 + k;
    while (n > 0) {
        int half = n / 2;
        sum += use(half);
        n = half;
    }
    return sum + last;
}

__attribute__((noinline)) double crowded(int a, double scale) {
    int b = use(a) + 10, c = use(b) + 20, d = use(c) + 30, e = use(d) + 40;
    int f = use(e) + 50, g = use(f) + 60, h = use(g) + 70, mode = 1;
    if (a > 2)
        mode = 2;
    use(0);
    scale *= 1.5;
    use(a + b + c + d + e + f + g + h);
    mode = 7;
    use(mode);
    return scale + a * b * c * d;
}

int main(void) {
    long total = loops(6, table);
    total += loops(seen + 2, table);
    return crowded(total & 7, seen) < 0;
}
