/* An ordered index: a B-tree with insertion, look-up and range scans. */
#include <stdio.h>
#include <stdlib.h>
#include "random.h"

enum { HALF = 4, MAX_KEYS = 2 * HALF - 1 };

typedef struct Node {
    int count;
    int keys[MAX_KEYS];
    struct Node *children[MAX_KEYS + 1];
} Node;

static Node *new_node(void) {
    Node *node = calloc(1, sizeof *node);
    if (!node) abort();
    return node;
}

static int position(const Node *node, int key) {
    int low = 0, high = node->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (node->keys[middle] < key) low = middle + 1;
        else high = middle;
    }
    return low;
}

static void open_gap(Node *node, int at, int key, Node *right) {
    for (int i = node->count++; i > at; i--) {
        node->keys[i] = node->keys[i - 1];
        node->children[i + 1] = node->children[i];
    }
    node->keys[at] = key;
    node->children[at + 1] = right;
}

static void split(Node *parent, int at) {
    Node *left = parent->children[at], *right = new_node();
    left->count = right->count = HALF - 1;
    for (int i = 0; i < HALF - 1; i++) right->keys[i] = left->keys[HALF + i];
    for (int i = 0; i < HALF; i++) right->children[i] = left->children[HALF + i];
    open_gap(parent, at, left->keys[HALF - 1], right);
}

static int contains(const Node *node, int key) {
    while (node) {
        int at = position(node, key);
        if (at < node->count && node->keys[at] == key) return 1;
        node = node->children[at];
    }
    return 0;
}

static Node *insert(Node *root, int key) {
    if (root->count == MAX_KEYS) {
        Node *above = new_node();
        above->children[0] = root;
        split(root = above, 0);
    }
    Node *node = root;
    while (node->children[0]) {
        int at = position(node, key);
        if (node->children[at]->count == MAX_KEYS) {
            split(node, at);
            at += key > node->keys[at];
        }
        node = node->children[at];
    }
    open_gap(node, position(node, key), key, NULL);
    return root;
}

static void scan(const Node *node, int low, int high, uint32_t *sum) {
    for (int at = node ? position(node, low) : 0; node; at++) {
        scan(node->children[at], low, high, sum);
        if (at == node->count || node->keys[at] > high) return;
        *sum = mix(*sum, node->keys[at]);
    }
}

int main(void) {
    Node *root = new_node();
    int size = 0, height = 0;
    uint32_t sum = 0;
    for (int i = 0; i < 10000; i++) {
        int key = random_below(30000);
        if (!contains(root, key)) root = insert(root, key), size++;
    }
    for (int i = 0; i < 500; i++) {
        int low = random_below(30000);
        scan(root, low, low + 300, &sum);
    }
    for (Node *node = root; node; node = node->children[0]) height++;
    printf("%d keys, height %d, scans %08x\n", size, height, (unsigned)sum);
}
