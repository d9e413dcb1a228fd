// after fold dce simplify-cfg
static int twice(int x) { return 2 * x; }

int sum(int n, int (*term)(int)) {
    int total = 0;
    for (int i = 0; i < n; i++) total += term(i);
    return total;
}

int sum_of_evens(int n) { return sum(n, twice); }

int main(void) { return sum_of_evens(4) - 12; }
