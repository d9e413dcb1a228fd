/* Discrete events: packets cross a ring of routers, on a calendar of linked lists. */
#include <stdio.h>
#include "random.h"

enum { ROUTERS = 16, CAPACITY = 6, DAYS = 64, PACKETS = 512, END = 30000 };

typedef struct Packet {
    struct Packet *next;
    unsigned destination : 4, at : 4, hops : 5, is_urgent : 1, is_leaving : 1;
    int born;
} Packet;

typedef struct { Packet *first, **last; int length; } Queue;

static Queue calendar[DAYS], waiting[ROUTERS], spare;
static struct { int delivered, dropped, hops; int64_t delay; } totals;

static void push(Queue *queue, Packet *packet) {
    *(queue->length++ ? queue->last : &queue->first) = packet;
    queue->last = &packet->next;
}

static Packet *pop(Queue *queue) {
    if (!queue->length) return NULL;
    Packet *packet = queue->first;
    if (--queue->length) queue->first = packet->next;
    return packet;
}

static void arrive(Packet *packet, int now) {
    Queue *queue = &waiting[packet->at];
    if (packet->at == packet->destination) {
        totals.delivered++;
        totals.hops += packet->hops;
        totals.delay += now - packet->born;
        push(&spare, packet);
    } else if (queue->length >= CAPACITY && !packet->is_urgent) {
        totals.dropped++;
        push(&spare, packet);
    } else {
        packet->is_leaving = 1;
        push(queue, packet);
    }
}

static void forward(Packet *packet, int now) {
    int clockwise = (packet->destination - packet->at + ROUTERS) % ROUTERS;
    packet->at += clockwise <= ROUTERS / 2 ? 1 : -1;
    packet->hops++;
    packet->is_leaving = 0;
    push(&calendar[(now + 1 + random_below(20)) % DAYS], packet);
}

int main(void) {
    static Packet packets[PACKETS];
    for (int i = 0; i < PACKETS; i++) push(&spare, &packets[i]);
    for (int now = 0; now < END; now++) {
        Packet *packet;
        if (now % 8 != 0 && (packet = pop(&spare))) {
            uint32_t bits = random_word();
            *packet = (Packet){.destination = bits, .at = bits >> 4, .is_urgent = bits >> 29 == 0, .born = now};
            arrive(packet, now);
        }
        while ((packet = pop(&calendar[now % DAYS]))) arrive(packet, now);
        for (int router = now % 4; router < ROUTERS; router += 4)
            if ((packet = pop(&waiting[router])) && packet->is_leaving) forward(packet, now);
    }
    printf("%d delivered in %d hops, %d dropped, mean delay %d\n", totals.delivered, totals.hops,
           totals.dropped, (int)(totals.delay / totals.delivered));
}
