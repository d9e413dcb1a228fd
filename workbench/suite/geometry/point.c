#include "point.h"

Point minus(Point a, Point b) { return (Point){a.x - b.x, a.y - b.y}; }
int cross(Point a, Point b) { return a.x * b.y - a.y * b.x; }
int squared_length(Point a) { return a.x * a.x + a.y * a.y; }
int comes_before(Point a, Point b) { return a.x != b.x ? a.x < b.x : a.y < b.y; }
