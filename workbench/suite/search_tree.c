/* A binary search tree, with every operation written as a recursion. */
#include <stdio.h>
#include "random.h"

enum { KEYS = 3000, RANGE = 20000 };

typedef struct Node { int key; struct Node *left, *right; } Node;

static Node nodes[KEYS];
static int node_count;

static void insert(Node **place, int key) {
    if (!*place) {
        *place = &nodes[node_count++];
        (*place)->key = key;
    } else if (key != (*place)->key) {
        insert(key < (*place)->key ? &(*place)->left : &(*place)->right, key);
    }
}

static const Node *find(const Node *node, int key) {
    if (!node || node->key == key) return node;
    return key < node->key ? find(node->left, key) : find(node->right, key);
}

static int size(const Node *node) { return node ? 1 + size(node->left) + size(node->right) : 0; }

static int height(const Node *node) {
    if (!node) return 0;
    int left = height(node->left), right = height(node->right);
    return 1 + (left > right ? left : right);
}

static int count_between(const Node *node, int low, int high) {
    if (!node) return 0;
    if (node->key < low) return count_between(node->right, low, high);
    if (node->key > high) return count_between(node->left, low, high);
    return 1 + count_between(node->left, low, high) + count_between(node->right, low, high);
}

static void visit(const Node *node, void (*action)(int)) {
    if (!node) return;
    visit(node->left, action);
    action(node->key);
    visit(node->right, action);
}

static uint32_t checksum;
static void add_to_checksum(int key) { checksum = mix(checksum, key); }

int main(void) {
    Node *root = NULL;
    for (int i = 0; i < KEYS; i++) insert(&root, random_below(RANGE));
    int found = 0, near = 0, lopsided = 0;
    for (int key = 0; key < RANGE; key += 2) found += find(root, key) != NULL;
    for (int low = 0; low < RANGE; low += 40) near += count_between(root, low, low + 500);
    for (int i = 0; i < node_count; i++)
        if (size(&nodes[i]) > 4 && size(nodes[i].left) * 4 < size(&nodes[i])) lopsided++;
    visit(root, add_to_checksum);
    printf("%d keys, height %d, %d lopsided\n", size(root), height(root), lopsided);
    printf("%d found, %d near, in order %08x\n", found, near, (unsigned)checksum);
}
