/* Routes on a road map: Dijkstra's algorithm with a binary heap, over compressed adjacency lists. */
#include <limits.h>
#include <stdio.h>
#include "random.h"

enum { SIDE = 50, TOWNS = SIDE * SIDE, MAX_ROADS = 5 * TOWNS };

typedef struct { int town, distance; } Stop;
typedef struct { Stop items[MAX_ROADS]; int size; } Heap;

static Stop roads[MAX_ROADS];
static int first_road[TOWNS + 1];

static void push(Heap *heap, Stop stop) {
    int at = heap->size++;
    for (; at > 0 && heap->items[(at - 1) / 2].distance > stop.distance; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = stop;
}

static Stop pop(Heap *heap) {
    Stop top = heap->items[0], last = heap->items[--heap->size];
    int at = 0;
    for (int child; (child = 2 * at + 1) < heap->size; at = child) {
        if (child + 1 < heap->size && heap->items[child + 1].distance < heap->items[child].distance) child++;
        if (last.distance <= heap->items[child].distance) break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return top;
}

/* Returns the town that is farthest from `source`. */
static Stop explore(int source, int *previous) {
    static Heap heap;
    int best[TOWNS];
    Stop farthest = {source, 0};
    for (int town = 0; town < TOWNS; town++) best[town] = INT_MAX;
    best[source] = 0;
    for (push(&heap, farthest); heap.size;) {
        Stop here = pop(&heap);
        if (here.distance > best[here.town]) continue;
        farthest = here;
        for (int road = first_road[here.town]; road < first_road[here.town + 1]; road++) {
            Stop there = {roads[road].town, here.distance + roads[road].distance};
            if (there.distance >= best[there.town]) continue;
            best[there.town] = there.distance;
            previous[there.town] = here.town;
            push(&heap, there);
        }
    }
    return farthest;
}

int main(void) {
    static const int dx[] = {1, -1, 0, 0}, dy[] = {0, 0, 1, -1};
    static int previous[TOWNS];
    int count = 0;
    for (int town = 0; town < TOWNS; first_road[++town] = count) {
        for (int way = 0; way < 4; way++) {
            int x = town % SIDE + dx[way], y = town / SIDE + dy[way];
            if (x >= 0 && x < SIDE && y >= 0 && y < SIDE) roads[count++] = (Stop){y * SIDE + x, 1 + random_below(40)};
        }
        if (random_below(50) == 0) roads[count++] = (Stop){random_below(TOWNS), 150};
    }
    for (int source = 0; source < TOWNS; source += 431) {
        Stop end = explore(source, previous);
        int legs = 0;
        for (int town = end.town; town != source; town = previous[town]) legs++;
        printf("%d to %d: %d in %d legs\n", source, end.town, end.distance, legs);
    }
}
