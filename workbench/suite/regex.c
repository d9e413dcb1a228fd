/* Searches lines with regular expressions, by following all states of an automaton at once. */
#include <stdbool.h>
#include <stdio.h>
#include "random.h"

enum { ANY = 256, SPLIT, ACCEPT, MAX_STATES = 64 };

typedef struct { int symbol, next, other; } State;
typedef struct { int count, states[MAX_STATES]; } Set;

static State states[MAX_STATES];
static int state_count, seen[MAX_STATES], generation;
static const char *pattern, *cursor;

static int add_state(int symbol, int next, int other) {
    states[state_count] = (State){symbol, next, other};
    return state_count++;
}

/* The pattern is read from its end, so that each part knows the state that follows it. */
static int alternatives(int next);

static int atom(int next) {
    int symbol = *--cursor;
    if (symbol != ')') return add_state(symbol == '.' ? ANY : symbol, next, 0);
    int start = alternatives(next);
    cursor--;
    return start;
}

static int sequence(int next) {
    while (cursor > pattern && cursor[-1] != '(' && cursor[-1] != '|') {
        int repeat = cursor[-1];
        if (repeat != '*' && repeat != '+' && repeat != '?') {
            next = atom(next);
            continue;
        }
        cursor--;
        int split = add_state(SPLIT, 0, next);
        int body = states[split].next = atom(repeat == '?' ? next : split);
        next = repeat == '+' ? body : split;
    }
    return next;
}

static int alternatives(int next) {
    int start = sequence(next);
    while (cursor > pattern && cursor[-1] == '|') {
        cursor--;
        start = add_state(SPLIT, sequence(next), start);
    }
    return start;
}

static void include(Set *set, int state) {
    if (seen[state] == generation) return;
    seen[state] = generation;
    if (states[state].symbol == SPLIT) include(set, states[state].next), include(set, states[state].other);
    else set->states[set->count++] = state;
}

static bool line_matches(int start, const char *line) {
    Set sets[2], *now = &sets[0], *next = &sets[1];
    now->count = 0, generation++;
    for (;; line++) {
        include(now, start);
        next->count = 0, generation++;
        for (int i = 0; i < now->count; i++) {
            const State *state = &states[now->states[i]];
            if (state->symbol == ACCEPT) return true;
            if (state->symbol == ANY || state->symbol == *line) include(next, state->next);
        }
        if (*line == '\n' || !*line) return false;
        Set *held = now;
        now = next, next = held;
    }
}

int main(void) {
    static const char *const patterns[] = {"compi(ler)?", "(the|re)+ing ", "qu.*zy", " (an|in|on)(an|in|on)+ "};
    static char text[12000];
    random_text(text, sizeof text);
    for (int i = 0; i < 4; i++) {
        for (cursor = pattern = patterns[i]; *cursor;) cursor++;
        state_count = 0;
        int start = alternatives(add_state(ACCEPT, 0, 0)), lines = 0;
        for (const char *at = text; *at; at++)
            if (at == text || at[-1] == '\n') lines += line_matches(start, at);
        printf("/%s/ has %d states and matches %d lines\n", pattern, state_count, lines);
    }
}
