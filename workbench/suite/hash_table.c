/* Counts words in a growing hash table with open addressing, and lists the most common. */
#include <stdio.h>
#include <stdlib.h>
#include "random.h"

typedef struct { const char *start; int length; } Word;
typedef struct { Word word; uint32_t hash; int count; } Entry;
typedef struct { Entry *entries; uint32_t capacity, size; } Table;

static uint32_t hash_of(Word word) {
    uint32_t hash = 2166136261u;
    for (int i = 0; i < word.length; i++) hash = mix(hash, (unsigned char)word.start[i]);
    return hash;
}

static int same(Word a, Word b) {
    if (a.length != b.length) return 0;
    for (int i = 0; i < a.length; i++)
        if (a.start[i] != b.start[i]) return 0;
    return 1;
}

static Entry *find(const Table *table, Word word, uint32_t hash) {
    for (uint32_t at = hash;; at++) {
        Entry *entry = &table->entries[at & (table->capacity - 1)];
        if (!entry->count || (entry->hash == hash && same(entry->word, word))) return entry;
    }
}

static void grow(Table *table) {
    Table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 8;
    table->entries = calloc(table->capacity, sizeof(Entry));
    if (!table->entries) abort();
    for (Entry *entry = old.entries; old.capacity--; entry++)
        if (entry->count) *find(table, entry->word, entry->hash) = *entry;
    free(old.entries);
}

static void count_word(Table *table, Word word) {
    if (4 * table->size >= 3 * table->capacity) grow(table);
    uint32_t hash = hash_of(word);
    Entry *entry = find(table, word, hash);
    if (entry->count++ == 0) {
        entry->word = word;
        entry->hash = hash;
        table->size++;
    }
}

int main(void) {
    static char text[100000];
    Table table = {0};
    random_text(text, sizeof text);
    for (const char *next = text; *next; next++) {
        Word word = {next, 0};
        while (*next >= 'a' && *next <= 'z') next++, word.length++;
        if (word.length) count_word(&table, word);
    }
    printf("%u different words\n", (unsigned)table.size);
    for (int rank = 0; rank < 5; rank++) {
        Entry *best = table.entries;
        for (uint32_t i = 1; i < table.capacity; i++)
            if (table.entries[i].count > best->count) best = &table.entries[i];
        printf("%5d %.*s\n", best->count, best->word.length, best->word.start);
        best->count = 0;
    }
    free(table.entries);
}
