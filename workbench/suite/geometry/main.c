/* The convex hull of some points. Its smallest functions are in another file than their callers. */
#include <stdio.h>
#include "../random.h"
#include "point.h"

enum { COUNT = 2500, RADIUS = 5000 };

static Point random_point(void) {
    int x = random_below(2 * RADIUS) - RADIUS;
    return (Point){x, random_below(2 * RADIUS) - RADIUS};
}

int main(void) {
    static Point points[COUNT], hull[COUNT + 1];
    for (int i = 0; i < COUNT; i += squared_length(points[i]) < RADIUS * RADIUS) points[i] = random_point();
    sort_points(points, COUNT);
    int corners = convex_hull(points, COUNT, hull), inside = 0, widest = 0;
    for (int i = 0; i < 1000; i++) inside += contains(hull, corners, random_point());
    for (int i = 0; i < corners; i++) {
        for (int j = 0; j < i; j++) {
            int distance = squared_length(minus(hull[i], hull[j]));
            if (distance > widest) widest = distance;
        }
    }
    printf("%d corners, %d of 1000 inside, squared diameter %d\n", corners, inside, widest);
}
