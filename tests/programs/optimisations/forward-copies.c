// after fold dce simplify-cfg
int days_in(int month) {
    int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 0, 0, 0, 0, 0, 1};
    return days[month];
}

int main(void) { return days_in(1) - 28; }
