// after: fold dce simplify-cfg rotate-loops fold dce simplify-cfg
// Options: --march rv64gcv
int total(const short *samples, long count) {
    int sum = 0;
    for (long i = 0; i < count; i++) sum += samples[i];
    return sum;
}

int main(void) {
    short samples[100];
    for (int i = 0; i < 100; i++) samples[i] = i;
    return total(samples, 99) != 4851;
}
