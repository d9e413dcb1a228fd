/* Finds the leftmost of the longest matches, by trying every way through the program.

   What can follow from a fork depends only on the position, so each fork is tried once at each, and
   the time is linear in the text. Only a back reference spoils that. Of equally long matches the
   first is kept, which prefers earlier alternatives and more repetitions. */
#include "program.h"

#include <stdlib.h>
#include <string.h>

/* What to come back to: a way that is still to be tried, or a slot that gets its old value again. */
struct pending {
    int instruction, slot, position;
};

struct search {
    const struct __regex_program *program;
    const unsigned char *text;
    int length, flags;
    /* Those of the groups, and then for each fork the position at which this way last came to it. */
    int *slots, *best, group_slots;
    struct pending *stack;
    size_t depth, stack_room;
    /* A bit for each fork at each position from `origin` on. Only `visited_bytes` have been cleared. */
    unsigned char *visited;
    size_t visited_bytes, visited_room;
    int origin, furthest, is_out_of_memory;
};

static void *with_room(struct search *search, void *array, size_t *room, size_t needed, size_t size) {
    if (needed <= *room)
        return array;
    void *larger = needed < (size_t)-1 / 4 / size ? realloc(array, (2 * needed + 32) * size) : NULL;
    if (!larger)
        return search->is_out_of_memory = 1, array;
    *room = 2 * needed + 32;
    return larger;
}

static void push(struct search *search, struct pending pending) {
    search->stack = with_room(search, search->stack, &search->stack_room, search->depth + 1, sizeof pending);
    if (!search->is_out_of_memory)
        search->stack[search->depth++] = pending;
}

static void save(struct search *search, int slot, int position) {
    push(search, (struct pending){-1, slot, search->slots[slot]});
    search->slots[slot] = position;
}

static int is_first_visit(struct search *search, int fork, int position) {
    if (search->program->has_back_references) {
        /* This only keeps a loop from going round without taking anything. */
        if (search->slots[search->group_slots + fork] == position)
            return 0;
        return save(search, search->group_slots + fork, position), !search->is_out_of_memory;
    }
    size_t row = (search->program->fork_count + 7) / 8, rows = position - search->origin + 1;
    if (position > search->furthest) {
        search->visited = with_room(search, search->visited, &search->visited_room, rows, row);
        if (search->is_out_of_memory)
            return 0;
        memset(search->visited + search->visited_bytes, 0, rows * row - search->visited_bytes);
        search->visited_bytes = rows * row, search->furthest = position;
    }
    unsigned char *byte = search->visited + (rows - 1) * row + fork / 8, bit = 1 << fork % 8;
    return !(*byte & bit) && (*byte |= bit);
}

static int holds(const struct search *search, int assertion, int position) {
    int before = position > 0 ? search->text[position - 1] : 0, after = position < search->length ? search->text[position] : 0;
    int has_lines = search->program->flags & REG_NEWLINE;
    switch (assertion) {
    case '^': return position == 0 ? !(search->flags & REG_NOTBOL) : has_lines && before == '\n';
    case '$': return position == search->length ? !(search->flags & REG_NOTEOL) : has_lines && after == '\n';
    case '`': return position == 0;
    case '\'': return position == search->length;
    case '<': return !is_of_word(before) && is_of_word(after);
    case '>': return is_of_word(before) && !is_of_word(after);
    default: return (is_of_word(before) != is_of_word(after)) == (assertion == 'b');
    }
}

static int take_again(const struct search *search, int group, int *position) {
    int from = search->slots[2 * group], end = search->slots[2 * group + 1];
    if (end < 0 || end - from > search->length - *position)
        return 0;
    while (from < end) {
        int earlier = search->text[from++], byte = search->text[(*position)++];
        if (earlier != byte && !(search->program->flags & REG_ICASE && tolower(earlier) == tolower(byte)))
            return 0;
    }
    return 1;
}

/* Follows one way until it fails or is accepted, and leaves the others on the stack. */
static void follow(struct search *search, int index, int position) {
    for (;;) {
        struct instruction it = search->program->code[index];
        int distance = 1;
        switch (it.operation) {
        case TAKE:
            if (position == search->length || !is_in(&search->program->sets[it.operand], search->text[position++]))
                return;
            break;
        case TAKE_AGAIN:
            if (!take_again(search, it.operand, &position))
                return;
            break;
        case ASSERT:
            if (!holds(search, it.operand, position))
                return;
            break;
        case SAVE:
            save(search, it.operand, position);
            break;
        case JUMP:
            distance = it.operand;
            break;
        case FORK:
            if (!is_first_visit(search, it.fork_number, position))
                return;
            push(search, (struct pending){index + (it.operand < 0 ? 1 : it.operand), 0, position});
            distance = it.operand < 0 ? it.operand : 1;
            break;
        case ACCEPT:
            if (position > search->best[1]) {
                memcpy(search->best, search->slots, search->group_slots * sizeof *search->best);
                search->best[1] = position;
            }
            return;
        }
        index += distance;
    }
}

static void search_from(struct search *search, int start) {
    if (start > search->furthest)
        search->origin = start, search->visited_bytes = 0;
    search->slots[0] = start;
    follow(search, 0, start);
    /* No match can be longer than one that reaches the end. */
    while (search->depth > 0 && search->best[1] < search->length && !search->is_out_of_memory) {
        struct pending next = search->stack[--search->depth];
        if (next.instruction < 0)
            search->slots[next.slot] = next.position;
        else
            follow(search, next.instruction, next.position);
    }
}

int regexec(const regex_t *regex, const char *text, size_t count, regmatch_t *groups, int flags) {
    const struct __regex_program *program = regex->__program;
    struct search search = {program, (const unsigned char *)text, .flags = flags, .group_slots = 2 * regex->re_nsub + 2, .furthest = -1};
    search.length = flags & REG_STARTEND ? groups[0].rm_eo : (int)strlen(text);
    size_t bytes = (2 * search.group_slots + program->fork_count) * sizeof(int);
    if (!(search.best = malloc(bytes)))
        return REG_ESPACE;
    memset(search.best, -1, bytes);
    search.slots = search.best + search.group_slots;

    int start = flags & REG_STARTEND ? groups[0].rm_so : 0;
    for (; start <= search.length && search.best[1] < 0 && !search.is_out_of_memory; start++)
        search_from(&search, start);
    int result = search.is_out_of_memory ? REG_ESPACE : search.best[1] < 0 ? REG_NOMATCH : 0;
    for (size_t group = 0; group < count && result == 0 && !(program->flags & REG_NOSUB); group++)
        groups[group] = group <= regex->re_nsub ? (regmatch_t){search.best[2 * group], search.best[2 * group + 1]} : (regmatch_t){-1, -1};
    free(search.best), free(search.stack), free(search.visited);
    return result;
}
