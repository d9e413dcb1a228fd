/* A scanner and a precedence-climbing parser, which evaluate generated formulas. */
#include <stdio.h>
#include <stdlib.h>
#include "random.h"

enum { NUMBER = 256, NAME, SHIFT };

typedef struct {
    const char *next;
    int token;
    uint32_t value;
    uint32_t variables[26];
} Parser;

static void advance(Parser *parser) {
    while (*parser->next == ' ') parser->next++;
    int first = *parser->next++;
    if (first >= '0' && first <= '9') {
        parser->token = NUMBER;
        parser->value = first - '0';
        while (*parser->next >= '0' && *parser->next <= '9')
            parser->value = parser->value * 10 + (*parser->next++ - '0');
    } else if (first >= 'a' && first <= 'z') {
        parser->token = NAME;
        parser->value = parser->variables[first - 'a'];
    } else if (first == '>' && *parser->next == '>') {
        parser->token = SHIFT;
        parser->next++;
    } else {
        parser->token = first;
    }
}

static int precedence(int token) {
    switch (token) {
    case '|': return 1;
    case '^': return 2;
    case SHIFT: return 3;
    case '+': case '-': return 4;
    case '*': case '/': return 5;
    default: return 0;
    }
}

static uint32_t expression(Parser *parser, int weakest);

static uint32_t operand(Parser *parser) {
    int token = parser->token;
    uint32_t value = parser->value;
    advance(parser);
    if (token == '~') return ~operand(parser);
    if (token != '(') return value;
    value = expression(parser, 1);
    if (parser->token != ')') abort();
    advance(parser);
    return value;
}

static uint32_t expression(Parser *parser, int weakest) {
    uint32_t left = operand(parser);
    for (int op; precedence(op = parser->token) >= weakest;) {
        advance(parser);
        uint32_t right = expression(parser, precedence(op) + 1);
        switch (op) {
        case '|': left |= right; break;
        case '^': left ^= right; break;
        case SHIFT: left >>= right % 8; break;
        case '+': left += right; break;
        case '-': left -= right; break;
        case '*': left *= right; break;
        case '/': left = right ? left / right : 0; break;
        }
    }
    return left;
}

static char *generate(char *out, int depth) {
    static const char *const operators[] = {" | ", " ^ ", " >> ", " + ", " - ", "*", "/", " + "};
    if (depth == 0) {
        if (random_below(2)) *out++ = 'a' + random_below(26);
        else for (int n = random_below(4); n >= 0; n--) *out++ = '0' + random_below(10);
        return out;
    }
    int is_bracketed = random_below(3) == 0;
    if (random_below(8) == 0) *out++ = '~';
    if (is_bracketed) *out++ = '(';
    out = generate(out, depth - 1);
    for (const char *op = operators[random_below(8)]; *op;) *out++ = *op++;
    out = generate(out, random_below(depth));
    if (is_bracketed) *out++ = ')';
    return out;
}

int main(void) {
    static char formula[8192];
    Parser parser = {0};
    uint32_t sum = 0;
    for (int i = 0; i < 100; i++) {
        *generate(formula, 8) = 0;
        for (int round = 0; round < 12; round++) {
            parser.next = formula;
            advance(&parser);
            sum = mix(sum, parser.variables[(i + round) % 26] = expression(&parser, 1));
        }
    }
    printf("results %08x\n", (unsigned)sum);
}
