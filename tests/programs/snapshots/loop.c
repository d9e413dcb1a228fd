int squares[10];

int main(void) {
    int total = 0;
    for (int i = 0; i < 10; i++) {
        squares[i] = i * i;
        total += i;
    }
    return total;
}
