/* A bytecode interpreter around one large switch, running a sieve and the Collatz iteration. */
#include <stdio.h>

enum { PUSH, GET, SET, FETCH, STORE, ADD, MULTIPLY, DIVIDE, REMAINDER, LESS, JUMP, JUMP_IF, CALL, RETURN, PRINT, LABEL, HALT };

typedef struct { unsigned char op; short operand; } Instruction;

static void resolve_labels(Instruction *code, int count) {
    short places[16] = {0};
    for (int i = 0; i < count; i++)
        if (code[i].op == LABEL) places[code[i].operand] = i + 1;
    for (int i = 0; i < count; i++)
        if (code[i].op >= JUMP && code[i].op <= CALL) code[i].operand = places[code[i].operand];
}

static int run(const Instruction *code) {
    static int memory[8192];
    int stack[32], *top = stack, variables[8] = {0}, depth = 0, steps = 0;
    const Instruction *returns[8];
    for (const Instruction *next = code;; steps++) {
        Instruction now = *next++;
        switch (now.op) {
        case PUSH: *++top = now.operand; break;
        case GET: *++top = variables[now.operand]; break;
        case SET: variables[now.operand] = *top--; break;
        case FETCH: *top = memory[*top]; break;
        case STORE: memory[top[-1]] = top[0], top -= 2; break;
        case ADD: top--, top[0] += top[1]; break;
        case MULTIPLY: top--, top[0] *= top[1]; break;
        case DIVIDE: top--, top[0] /= top[1]; break;
        case REMAINDER: top--, top[0] %= top[1]; break;
        case LESS: top--, top[0] = top[0] < top[1]; break;
        case JUMP: next = code + now.operand; break;
        case JUMP_IF: if (*top--) next = code + now.operand; break;
        case CALL: returns[depth++] = next, next = code + now.operand; break;
        case RETURN: next = returns[--depth]; break;
        case PRINT: printf("%d\n", *top--); break;
        case LABEL: break;
        case HALT: return steps;
        }
    }
}

enum { N, MULTIPLE, PRIMES, VALUE, HOPS };
enum { NEXT, STRIKE, COMPOSITE, COLLATZ, ODD, COUNT };

#define INCREASE(variable, ...) {GET, variable}, __VA_ARGS__, {ADD, 0}, {SET, variable}
#define IF_BELOW(variable, limit, label) {GET, variable}, {PUSH, limit}, {LESS, 0}, {JUMP_IF, label}

int main(void) {
    Instruction code[] = {
        {PUSH, 2}, {SET, N},
        {LABEL, NEXT}, {GET, N}, {FETCH, 0}, {JUMP_IF, COMPOSITE},
        INCREASE(PRIMES, {PUSH, 1}), {GET, N}, {SET, VALUE}, {CALL, COLLATZ}, {GET, N}, {SET, MULTIPLE},
        {LABEL, STRIKE}, {GET, MULTIPLE}, {PUSH, 1}, {STORE, 0},
        INCREASE(MULTIPLE, {GET, N}), IF_BELOW(MULTIPLE, 2000, STRIKE),
        {LABEL, COMPOSITE}, INCREASE(N, {PUSH, 1}), IF_BELOW(N, 2000, NEXT),
        {GET, PRIMES}, {PRINT, 0}, {GET, HOPS}, {PRINT, 0}, {HALT, 0},

        {LABEL, COLLATZ}, {GET, VALUE}, {GET, VALUE}, {PUSH, 2}, {REMAINDER, 0}, {JUMP_IF, ODD},
        {PUSH, 2}, {DIVIDE, 0}, {JUMP, COUNT},
        {LABEL, ODD}, {PUSH, 3}, {MULTIPLY, 0}, {PUSH, 1}, {ADD, 0},
        {LABEL, COUNT}, {SET, VALUE}, INCREASE(HOPS, {PUSH, 1}),
        {PUSH, 1}, {GET, VALUE}, {LESS, 0}, {JUMP_IF, COLLATZ}, {RETURN, 0},
    };
    resolve_labels(code, sizeof code / sizeof *code);
    printf("%d steps\n", run(code));
}
