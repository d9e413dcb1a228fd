// The rule in masks.toml makes one instruction of these three.
unsigned differing(unsigned x, unsigned y) {
    return (x | y) - (x & y);
}

int main(int argc, char **argv) {
    return differing(argc, 3);
}
