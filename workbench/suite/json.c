/* Parses JSON into a tree, and writes it out again without its blanks. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include "random.h"

typedef enum { LITERAL, INTEGER, STRING, ARRAY, OBJECT } Kind;

typedef struct Value {
    Kind kind;
    struct Value *next;
    union {
        int integer;
        struct { const char *start, *end; } text;
        struct Value *first;
    };
} Value;

static Value arena[20000];
static int used;
static const char *cursor;
static jmp_buf on_error;

static int peek(void) {
    while (*cursor == ' ' || *cursor == '\n') cursor++;
    return *cursor;
}

static void expect(int wanted) {
    if (peek() != wanted) longjmp(on_error, 1);
    cursor++;
}

static Value *parse(void) {
    Value *value = &arena[used++];
    int first = peek();
    value->next = NULL;
    if (first == '[' || first == '{') {
        int last = first == '[' ? ']' : '}', count = 0;
        value->kind = first == '[' ? ARRAY : OBJECT;
        value->first = NULL;
        cursor++;
        for (Value **link = &value->first; peek() != last; link = &(*link)->next, count++) {
            if (count) expect(value->kind == OBJECT && count % 2 != 0 ? ':' : ',');
            *link = parse();
        }
        cursor++;
    } else if (first >= '0' && first <= '9') {
        value->kind = INTEGER;
        for (value->integer = 0; *cursor >= '0' && *cursor <= '9'; cursor++)
            value->integer = value->integer * 10 + *cursor - '0';
    } else {
        value->kind = first == '"' ? STRING : LITERAL;
        value->text.start = cursor;
        if (first == '"') {
            for (cursor++; *cursor && *cursor != '"'; cursor++) cursor += *cursor == '\\';
            expect('"');
        } else if (!strncmp(cursor, "true", 4) || !strncmp(cursor, "null", 4)) cursor += 4;
        else longjmp(on_error, 1);
        value->text.end = cursor;
    }
    return value;
}

static char *write_integer(char *out, int number) {
    if (number >= 10) out = write_integer(out, number / 10);
    *out++ = '0' + number % 10;
    return out;
}

static char *write_value(char *out, const Value *value) {
    int count = 0;
    switch (value->kind) {
    case INTEGER: return write_integer(out, value->integer);
    case LITERAL:
    case STRING:
        for (const char *from = value->text.start; from < value->text.end;) *out++ = *from++;
        return out;
    default:
        *out++ = value->kind == ARRAY ? '[' : '{';
        for (const Value *item = value->first; item; item = item->next, count++) {
            if (count) *out++ = value->kind == OBJECT && count % 2 != 0 ? ':' : ',';
            out = write_value(out, item);
        }
        *out++ = value->kind == ARRAY ? ']' : '}';
        return out;
    }
}

static char document[60000], compact[60000];

static int is_valid(const char *text) {
    if (setjmp(on_error)) return 0;
    cursor = text, used = 0;
    *write_value(compact, parse()) = 0;
    return 1;
}

int main(void) {
    char *out = document;
    for (int id = 0; id < 300; id++) {
        int price = random_below(100000);
        out += sprintf(out, "%c\n  {\"id\": %d, \"name\": \"part \\\"%x\\\"\", \"sold\": %s,\n"
                            "   \"sizes\": [%d, %d, []], \"maker\": {\"code\": %d}}",
                       id ? ',' : '[', id, price, price % 4 == 0 ? "true" : "null", price % 97, price % 13, price);
    }
    strcpy(out, "]");
    int valid = 0;
    for (int round = 0; round < 8; round++) valid += is_valid(document);
    printf("%d valid, %d values in %d bytes: %.60s\n", valid, used, (int)strlen(compact), compact);
    printf("a missing comma is %s\n", is_valid("[1, [2 3]]") ? "accepted" : "refused");
}
