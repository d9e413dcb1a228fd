/* Points of a grid, which are also vectors. */
typedef struct { int x, y; } Point;

Point minus(Point a, Point b);
int cross(Point a, Point b);
int squared_length(Point a);
int comes_before(Point a, Point b);

void sort_points(Point *points, int count);

/* Writes the corners of the convex hull of sorted points, anticlockwise, and gives their number. */
int convex_hull(const Point *points, int count, Point *hull);
int contains(const Point *hull, int count, Point point);
