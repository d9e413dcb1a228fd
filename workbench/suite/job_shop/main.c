/* Gives jobs to machines, the shortest first, with a generic container from another file. */
#include <stdio.h>
#include "../random.h"
#include "heap.h"

enum { JOBS = 4000, MACHINES = 12 };

typedef struct { int time, number; } Entry;

static int is_earlier(const void *first, const void *second) {
    const Entry *a = first, *b = second;
    return a->time != b->time ? a->time < b->time : a->number < b->number;
}

int main(void) {
    Heap *jobs = heap_new(sizeof(Entry), is_earlier), *machines = heap_new(sizeof(Entry), is_earlier);
    for (int i = 0; i < JOBS; i++) heap_push(jobs, &(Entry){1 + random_below(500), i});
    for (int i = 0; i < MACHINES; i++) heap_push(machines, &(Entry){0, i});
    uint32_t order = 0;
    int end = 0;
    while (heap_count(jobs) > 0) {
        Entry job, machine;
        heap_pop(jobs, &job);
        heap_pop(machines, &machine);
        machine.time += job.time;
        if (machine.time > end) end = machine.time;
        order = mix(order, job.number * MACHINES + machine.number);
        heap_push(machines, &machine);
    }
    printf("all done at %d, in the order %08x\n", end, (unsigned)order);
    heap_free(jobs);
    heap_free(machines);
}
