/* The cheapest network that joins some points, by Boruvka's algorithm and again by Prim's. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include "random.h"

enum { POINTS = 260 };

typedef struct { short x, y; } Point;
typedef struct { int from, to, cost; } Link;

static Point points[POINTS];
static int leader[POINTS];

static int cost(Point a, Point b) {
    int dx = a.x - b.x, dy = a.y - b.y;
    return (dx < 0 ? -dx : dx) + (dy < 0 ? -dy : dy);
}

static int find(int point) {
    while (leader[point] != point) point = leader[point] = leader[leader[point]];
    return point;
}

static int boruvka(int *rounds) {
    int total = 0;
    for (int i = 0; i < POINTS; i++) leader[i] = i;
    for (int parts = POINTS; parts > 1; ++*rounds) {
        Link cheapest[POINTS];
        for (int i = 0; i < POINTS; i++) cheapest[i] = (Link){i, i, INT_MAX};
        for (int i = 0; i < POINTS; i++) {
            for (int j = 0; j < i; j++) {
                Link link = {find(i), find(j), cost(points[i], points[j])};
                if (link.from == link.to) continue;
                if (link.cost < cheapest[link.from].cost) cheapest[link.from] = link;
                if (link.cost < cheapest[link.to].cost) cheapest[link.to] = link;
            }
        }
        for (int i = 0; i < POINTS; i++) {
            int from = find(cheapest[i].from), to = find(cheapest[i].to);
            if (from != to) leader[from] = to, total += cheapest[i].cost, parts--;
        }
    }
    return total;
}

static int prim(void) {
    int distance[POINTS], total = 0;
    bool is_joined[POINTS] = {true};
    for (int i = 0; i < POINTS; i++) distance[i] = INT_MAX;
    for (int count = 1, newest = 0; count < POINTS; count++) {
        int next = -1;
        for (int i = 0; i < POINTS; i++) {
            if (is_joined[i]) continue;
            int direct = cost(points[newest], points[i]);
            if (direct < distance[i]) distance[i] = direct;
            if (next < 0 || distance[i] < distance[next]) next = i;
        }
        is_joined[newest = next] = true;
        total += distance[next];
    }
    return total;
}

int main(void) {
    for (int i = 0; i < POINTS; i++) {
        points[i].x = random_below(20000) - 10000;
        points[i].y = random_below(20000) - 10000;
    }
    int rounds = 0, total = boruvka(&rounds);
    printf("cost %d after %d rounds\n", total, rounds);
    return total != prim();
}
