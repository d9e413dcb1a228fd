// after fold dce simplify-cfg
static int calls;

void copy(int *to, const int *from) {
    calls++;
    *to = *from;
}

int main(void) {
    int one = 1, other;
    copy(&other, &one);
    return other - calls;
}
