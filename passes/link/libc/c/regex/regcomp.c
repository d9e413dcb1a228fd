/* Compiles POSIX's basic and extended regular expressions, with GNU's escapes. */
#include "program.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LENGTH = 1 << 20, MAX_DEPTH = 1000, MAX_REPEATS = 32767, UNBOUNDED = -1 };

struct parser {
    const unsigned char *next;
    struct __regex_program *program;
    int code_room, set_room, is_extended, depth, groups;
    /* A bit for each of the first nine groups that has been closed. */
    int closed_groups;
    int error;
    jmp_buf on_error;
};

static _Noreturn void fail(struct parser *parser, int error) {
    parser->error = error;
    longjmp(parser->on_error, 1);
}

static void *with_room(struct parser *parser, void *array, int *room, int needed, size_t size) {
    if (needed > MAX_LENGTH)
        fail(parser, REG_ESIZE);
    if (needed > *room && !(array = realloc(array, (*room = 2 * needed) * size)))
        fail(parser, REG_ESPACE);
    return array;
}

/* Makes a gap for `count` instructions at the index `at`. */
static struct instruction *open_gap(struct parser *parser, int at, int count) {
    struct __regex_program *program = parser->program;
    program->code = with_room(parser, program->code, &parser->code_room, program->length + count, sizeof *program->code);
    memmove(program->code + at + count, program->code + at, (program->length - at) * sizeof *program->code);
    program->length += count;
    return program->code + at;
}

static void insert(struct parser *parser, int at, enum operation operation, int operand) {
    *open_gap(parser, at, 1) = (struct instruction){operation, operand};
}

static void emit(struct parser *parser, enum operation operation, int operand) {
    insert(parser, parser->program->length, operation, operand);
}

static void include(struct set *set, int byte) { set->bits[byte / 8] |= 1 << byte % 8; }

static void include_class(struct set *set, int (*is_member)(int)) {
    for (int byte = 0; byte < 256; byte++)
        if (is_member(byte))
            include(set, byte);
}

static void emit_set(struct parser *parser, struct set set, int is_inverted) {
    struct __regex_program *program = parser->program;
    for (int lower = 'a'; lower <= 'z' && program->flags & REG_ICASE; lower++)
        if (is_in(&set, lower) || is_in(&set, toupper(lower)))
            include(&set, lower), include(&set, toupper(lower));
    for (size_t index = 0; index < sizeof set.bits && is_inverted; index++)
        set.bits[index] ^= 0xff;
    program->sets = with_room(parser, program->sets, &parser->set_room, program->set_count + 1, sizeof set);
    program->sets[program->set_count] = set;
    emit(parser, TAKE, program->set_count++);
}

/* Whether the next thing is this operator. In a basic expression, all but `*` need a backslash. */
static int is_at(const struct parser *parser, char operator) {
    return parser->is_extended || operator == '*' ? parser->next[0] == operator : parser->next[0] == '\\' && parser->next[1] == operator;
}

static int take(struct parser *parser, char operator) {
    if (!is_at(parser, operator))
        return 0;
    parser->next += *parser->next == '\\' ? 2 : 1;
    return 1;
}

/* element = byte | "[." byte ".]" | "[=" byte "=]" | "[:" class ":]". Gives the byte, or -1 for a class. */
static int bracket_element(struct parser *parser, struct set *set) {
    static const struct {
        const char *name;
        int (*is_member)(int);
    } classes[] = {
        {"alnum", isalnum}, {"alpha", isalpha}, {"blank", isblank}, {"cntrl", iscntrl}, {"digit", isdigit}, {"graph", isgraph},
        {"lower", islower}, {"print", isprint}, {"punct", ispunct}, {"space", isspace}, {"upper", isupper}, {"xdigit", isxdigit},
    };
    if (!*parser->next)
        fail(parser, REG_EBRACK);
    char kind = parser->next[1];
    if (*parser->next != '[' || (kind != '.' && kind != '=' && kind != ':'))
        return *parser->next++;
    const char *name = (const char *)parser->next + 2, *end = strstr(name, (char[]){kind, ']', 0});
    if (!end)
        fail(parser, REG_EBRACK);
    parser->next = (const unsigned char *)end + 2;
    if (kind != ':' && end == name + 1)
        return (unsigned char)*name;
    for (size_t index = 0; index < sizeof classes / sizeof *classes && kind == ':'; index++)
        if (strncmp(classes[index].name, name, end - name) == 0 && !classes[index].name[end - name])
            return include_class(set, classes[index].is_member), -1;
    fail(parser, kind == ':' ? REG_ECTYPE : REG_ECOLLATE);
}

static int is_at_range(const struct parser *parser) { return parser->next[0] == '-' && parser->next[1] != ']'; }

/* bracket = "[" "^"? (element ("-" element)?)+ "]" */
static void bracket(struct parser *parser) {
    struct set set = {0};
    int is_inverted = *parser->next == '^';
    parser->next += is_inverted;
    if (!*parser->next)
        fail(parser, REG_BADPAT);
    do {
        int first = bracket_element(parser, &set), last = first;
        if (is_at_range(parser)) {
            parser->next++;
            last = bracket_element(parser, &set);
            if (first < 0 || last < first || is_at_range(parser))
                fail(parser, REG_ERANGE);
        }
        for (int byte = first; byte <= last && byte >= 0; byte++)
            include(&set, byte);
    } while (*parser->next != ']');
    parser->next++;
    if (is_inverted && parser->program->flags & REG_NEWLINE)
        include(&set, '\n');
    emit_set(parser, set, is_inverted);
}

static void alternatives(struct parser *parser);

static void group(struct parser *parser) {
    int number = ++parser->groups;
    if (++parser->depth > MAX_DEPTH)
        fail(parser, REG_ESIZE);
    emit(parser, SAVE, 2 * number);
    alternatives(parser);
    if (!take(parser, ')'))
        fail(parser, REG_EPAREN);
    emit(parser, SAVE, 2 * number + 1);
    parser->depth--;
    parser->closed_groups |= number < 10 ? 1 << number : 0;
}

/* Compiles anything that is not an operator, and says whether it may be repeated. */
static int atom(struct parser *parser, int starts_branch) {
    if (take(parser, '('))
        return group(parser), 1;
    struct set set = {0};
    int byte = *parser->next++, is_escaped = byte == '\\';
    if (is_escaped && !(byte = *parser->next++))
        fail(parser, REG_EESCAPE);
    int ends_branch = !*parser->next || is_at(parser, ')') || is_at(parser, '|');
    int is_anchor = (byte == '^' && (parser->is_extended || starts_branch)) || (byte == '$' && (parser->is_extended || ends_branch));
    if (is_escaped ? strchr("bB<>`'", byte) != NULL : is_anchor)
        return emit(parser, ASSERT, byte), 0;
    if (is_escaped && byte >= '1' && byte <= '9') {
        if (!(parser->closed_groups >> (byte - '0') & 1))
            fail(parser, REG_ESUBREG);
        parser->program->has_back_references = 1;
        emit(parser, TAKE_AGAIN, byte - '0');
    } else if (is_escaped && strchr("wWsS", byte)) {
        include_class(&set, tolower(byte) == 'w' ? is_of_word : isspace);
        emit_set(parser, set, isupper(byte));
    } else if (!is_escaped && byte == '[') {
        bracket(parser);
    } else if (!is_escaped && byte == '.') {
        include(&set, 0), include(&set, parser->program->flags & REG_NEWLINE ? '\n' : 0);
        emit_set(parser, set, 1);
    } else {
        include(&set, byte);
        emit_set(parser, set, 0);
    }
    return 1;
}

static int bound(struct parser *parser, int otherwise) {
    int number = isdigit(*parser->next) ? 0 : otherwise;
    for (; isdigit(*parser->next); parser->next++)
        if ((number = number * 10 + (*parser->next - '0')) > MAX_REPEATS)
            fail(parser, REG_ESIZE);
    return number;
}

/* repetition = "*" | "+" | "?" | "{" least? ("," most?)? "}" */
static int take_repetition(struct parser *parser, int *least, int *most) {
    *least = is_at(parser, '+'), *most = is_at(parser, '?') ? 1 : UNBOUNDED;
    if (!take(parser, '{'))
        return take(parser, '*') || take(parser, '+') || take(parser, '?');
    const unsigned char *start = parser->next;
    *least = *most = bound(parser, 0);
    if (*parser->next == ',')
        parser->next++, *most = bound(parser, UNBOUNDED);
    if (parser->next == start || !take(parser, '}'))
        fail(parser, strchr((const char *)start, '}') ? REG_BADBR : REG_EBRACE);
    if (*most != UNBOUNDED && *most < *least)
        fail(parser, REG_BADBR);
    return 1;
}

/* Repeats the code from `start` on. Each optional copy has a fork in front that skips all the rest. */
static void repeat(struct parser *parser, int start, int least, int most) {
    struct __regex_program *program = parser->program;
    int size = program->length - start, copies = most != UNBOUNDED ? most : least > 0 ? least : 1;
    if (size == 0 || most == 0) {
        program->length = start;
        return;
    }
    if (size + 1 > MAX_LENGTH / copies)
        fail(parser, REG_ESIZE);
    int end = start + copies * size + (copies - least) + (most == UNBOUNDED);
    if (least == 0)
        insert(parser, start, FORK, end - start);
    for (int copy = 1; copy < copies; copy++) {
        if (copy >= least)
            emit(parser, FORK, end - program->length);
        struct instruction *gap = open_gap(parser, program->length, size);
        memcpy(gap, program->code + start + (least == 0), size * sizeof *gap);
    }
    if (most == UNBOUNDED)
        emit(parser, FORK, -size);
}

/* branch = (atom repetition*)* */
static void branch(struct parser *parser) {
    for (int is_first = 1; *parser->next && !is_at(parser, '|'); is_first = 0) {
        /* Where there is nothing to close or to repeat, one syntax takes the operator literally. */
        if (is_at(parser, ')') && parser->depth > 0)
            return;
        if (is_at(parser, ')') && !parser->is_extended)
            fail(parser, REG_EPAREN);
        if (is_at(parser, '{') || (parser->is_extended && strchr("*+?", *parser->next)))
            fail(parser, REG_BADRPT);
        int start = parser->program->length, least, most;
        if (atom(parser, is_first))
            while (take_repetition(parser, &least, &most))
                repeat(parser, start, least, most);
    }
}

/* alternatives = branch ("|" branch)* */
static void alternatives(struct parser *parser) {
    struct __regex_program *program = parser->program;
    /* Until the end is known, each jump to it holds the index of the one before. */
    int start = program->length, last_jump = -1;
    for (branch(parser); take(parser, '|'); branch(parser)) {
        insert(parser, start, FORK, program->length - start + 2);
        emit(parser, JUMP, last_jump);
        start = program->length, last_jump = start - 1;
    }
    for (int jump = last_jump; jump >= 0; jump = last_jump) {
        last_jump = program->code[jump].operand;
        program->code[jump].operand = program->length - jump;
    }
}

static void compile(struct parser *parser) {
    if (setjmp(parser->on_error) == 0) {
        alternatives(parser);
        emit(parser, ACCEPT, 0);
    }
}

int regcomp(regex_t *regex, const char *pattern, int flags) {
    struct __regex_program *program = regex->__program = calloc(1, sizeof *program);
    if (!program)
        return REG_ESPACE;
    program->flags = flags;
    struct parser parser = {(const unsigned char *)pattern, program, .is_extended = flags & REG_EXTENDED};
    compile(&parser);
    if (parser.error)
        return regfree(regex), parser.error;
    for (int index = 0; index < program->length; index++)
        if (program->code[index].operation == FORK)
            program->code[index].fork_number = program->fork_count++;
    regex->re_nsub = parser.groups;
    return 0;
}

void regfree(regex_t *regex) {
    if (regex->__program)
        free(regex->__program->code), free(regex->__program->sets), free(regex->__program);
    regex->__program = NULL;
}

size_t regerror(int error, const regex_t *regex, char *text, size_t size) {
    static const char *const messages[] = {
        "Success", "No match", "Invalid regular expression", "Invalid collation character", "Invalid character class name",
        "Trailing backslash", "Invalid back reference", "Unmatched [, [^, [:, [., or [=", "Unmatched ( or \\(",
        "Unmatched \\{", "Invalid content of \\{\\}", "Invalid range end", "Memory exhausted",
        "Invalid preceding regular expression", "Premature end of regular expression", "Regular expression too big",
    };
    return snprintf(text, size, "%s", (unsigned)error <= REG_ESIZE ? messages[error] : "Unknown error") + 1;
}
