/* Huffman coding: builds the tree, packs a text into bits, and unpacks it again. */
#include <stdio.h>
#include <string.h>
#include "random.h"

enum { SIZE = 40000, SYMBOLS = 128 };

typedef struct { int weight; short parent, child[2]; } Node;
typedef struct { uint32_t bits; int length; } Code;
typedef struct { uint8_t *next; uint64_t pending; int count; } Writer;

static Node nodes[2 * SYMBOLS];
static Code codes[SYMBOLS];

static int lightest_orphan(int count) {
    int best = -1;
    for (int i = 0; i < count; i++)
        if (nodes[i].weight && !nodes[i].parent && (best < 0 || nodes[i].weight < nodes[best].weight))
            best = i;
    return best;
}

static int build_tree(int total) {
    int root = SYMBOLS - 1;
    while (nodes[root].weight < total) {
        root++;
        for (int side = 0; side < 2; side++) {
            int child = nodes[root].child[side] = lightest_orphan(root);
            nodes[child].parent = root;
            nodes[root].weight += nodes[child].weight;
        }
    }
    return root;
}

static void assign_codes(int node, Code code) {
    if (node < SYMBOLS) codes[node] = code;
    else for (uint32_t side = 0; side < 2; side++)
        assign_codes(nodes[node].child[side], (Code){code.bits << 1 | side, code.length + 1});
}

static void put(Writer *writer, Code code) {
    writer->pending = writer->pending << code.length | code.bits;
    for (writer->count += code.length; writer->count >= 8; writer->count -= 8)
        *writer->next++ = writer->pending >> (writer->count - 8);
}

int main(void) {
    static char text[SIZE], unpacked[SIZE];
    static uint8_t packed[SIZE];
    random_text(text, SIZE);
    for (int i = 0; i < SIZE; i++) nodes[(int)text[i]].weight++;
    int root = build_tree(SIZE);
    assign_codes(root, (Code){0, 0});

    Writer writer = {packed, 0, 0};
    for (int i = 0; i < SIZE; i++) put(&writer, codes[(int)text[i]]);
    put(&writer, (Code){0, 7});

    for (int i = 0, bit = 0; i < SIZE; i++) {
        int node = root;
        for (; node >= SYMBOLS; bit++) node = nodes[node].child[packed[bit / 8] >> (7 - bit % 8) & 1];
        unpacked[i] = node;
    }
    printf("%d bytes became %d; `e` takes %d bits\n", SIZE, (int)(writer.next - packed), codes['e'].length);
    return memcmp(text, unpacked, SIZE) != 0;
}
