#include "point.h"

/* Shell's sort. */
void sort_points(Point *points, int count) {
    for (int gap = count / 2; gap > 0; gap = gap == 2 ? 1 : gap * 5 / 11) {
        for (int i = gap; i < count; i++) {
            Point moving = points[i];
            int j = i;
            for (; j >= gap && comes_before(moving, points[j - gap]); j -= gap) points[j] = points[j - gap];
            points[j] = moving;
        }
    }
}

static int turn(Point from, Point via, Point to) { return cross(minus(via, from), minus(to, from)); }

/* Andrew's monotone chain: the lower half from the left, and then the upper from the right. */
int convex_hull(const Point *points, int count, Point *hull) {
    int size = 0;
    for (int half = 0; half < 2; half++, size--) {
        int start = size;
        for (int i = 0; i < count; i++) {
            Point next = points[half ? count - 1 - i : i];
            while (size >= start + 2 && turn(hull[size - 2], hull[size - 1], next) <= 0) size--;
            hull[size++] = next;
        }
    }
    return size;
}

int contains(const Point *hull, int count, Point point) {
    for (int i = 0; i < count; i++)
        if (turn(hull[i], hull[i + 1 == count ? 0 : i + 1], point) < 0) return 0;
    return 1;
}
