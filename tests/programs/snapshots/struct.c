struct point { int x, y; };

struct point flip(struct point p) { return (struct point){p.y, p.x}; }

int main(void) {
    struct point p = {3, 4};
    return flip(p).x;
}
