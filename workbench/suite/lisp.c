/* A tree-walking interpreter for a small Lisp, with closures and built-ins behind pointers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Cell Cell;
struct Cell {
    enum { NUMBER, SYMBOL, PAIR, CLOSURE, BUILTIN } tag;
    union {
        int number;
        struct { char name[8]; Cell *global; };
        struct { Cell *head, *tail; };
        Cell *(*builtin)(Cell *, Cell *);
    };
};

static Cell heap[200000], *free_cell = heap, *symbols, *IF, *LAMBDA, *DEFINE;

static Cell *make(Cell contents) {
    if (free_cell == heap + sizeof heap / sizeof *heap) abort();
    *free_cell = contents;
    return free_cell++;
}
static Cell *number(int value) { return make((Cell){NUMBER, .number = value}); }
static Cell *pair(Cell *head, Cell *tail) { return make((Cell){PAIR, .head = head, .tail = tail}); }
static Cell *add(Cell *a, Cell *b) { return number(a->number + b->number); }
static Cell *subtract(Cell *a, Cell *b) { return number(a->number - b->number); }
static Cell *less(Cell *a, Cell *b) { return a->number < b->number ? a : NULL; }
static Cell *part(Cell *which, Cell *list) { return which->number ? list->tail : list->head; }

static Cell *intern(const char *name) {
    for (Cell *list = symbols; list; list = list->tail)
        if (!strcmp(list->head->name, name)) return list->head;
    symbols = pair(make((Cell){SYMBOL, .global = NULL}), symbols);
    strcpy(symbols->head->name, name);
    return symbols->head;
}

static Cell *read_form(const char **text) {
    *text += strspn(*text, " ");
    if (**text == '(') {
        Cell *list = NULL, **end = &list;
        for (++*text; **text != ')'; end = &(*end)->tail) *end = pair(read_form(text), NULL);
        ++*text;
        return list;
    }
    char word[8] = "";
    for (int i = 0; !strchr(" ()", **text); i++) word[i] = *(*text)++;
    return word[0] >= '0' && word[0] <= '9' ? number(atoi(word)) : intern(word);
}

static Cell *evaluate(Cell *form, Cell *scope) {
    for (;;) {
        if (!form || form->tag == NUMBER) return form;
        if (form->tag == SYMBOL) {
            for (; scope; scope = scope->tail)
                if (scope->head->head == form) return scope->head->tail;
            return form->global;
        }
        Cell *rest = form->tail;
        if (form->head == LAMBDA) return make((Cell){CLOSURE, .head = rest, .tail = scope});
        if (form->head == DEFINE) return rest->head->global = evaluate(rest->tail->head, scope);
        if (form->head == IF) {
            form = evaluate(rest->head, scope) ? rest->tail->head : rest->tail->tail->head;
            continue;
        }
        Cell *callee = evaluate(form->head, scope);
        if (callee->tag == BUILTIN) {
            Cell *first = evaluate(rest->head, scope);
            return callee->builtin(first, evaluate(rest->tail->head, scope));
        }
        Cell *inner = callee->tail;
        for (Cell *name = callee->head->head; name; name = name->tail, rest = rest->tail)
            inner = pair(pair(name->head, evaluate(rest->head, scope)), inner);
        form = callee->head->tail->head, scope = inner;
    }
}

int main(void) {
    static const struct { const char *name; Cell *(*code)(Cell *, Cell *); } builtins[] = {
        {"+", add}, {"-", subtract}, {"<", less}, {"cons", pair}, {"part", part}};
    static const char *const program[] = {
        "(define fib (lambda (n) (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2))))))",
        "(define range (lambda (a b) (if (< a b) (cons a (range (+ a 1) b)) ())))",
        "(define map (lambda (f l) (if l (cons (f (part 0 l)) (map f (part 1 l))) ())))",
        "(define fold (lambda (f x l) (if l (fold f (f x (part 0 l)) (part 1 l)) x)))",
        "(define adder (lambda (n) (lambda (x) (+ x n))))",
        "(fold + 0 (map fib (range 0 16)))",
        "(fold + 0 (map (adder 7) (range 0 1500)))",
    };
    IF = intern("if"), LAMBDA = intern("lambda"), DEFINE = intern("define");
    for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++)
        intern(builtins[i].name)->global = make((Cell){BUILTIN, .builtin = builtins[i].code});
    for (size_t i = 0; i < sizeof program / sizeof *program; i++) {
        const char *text = program[i];
        Cell *result = evaluate(read_form(&text), NULL);
        if (result->tag == NUMBER) printf("%s is %d\n", program[i], result->number);
    }
}
