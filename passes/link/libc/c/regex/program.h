/* A compiled regular expression: a program for a machine that may have several ways to go on
   (Thompson's construction). Jumps are relative, so that repeating a part is copying it. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include <ctype.h>
#include <regex.h>

enum operation {
    /* Takes a byte that is in the set with the number `operand`. */
    TAKE,
    /* Takes what the group `operand` has matched. */
    TAKE_AGAIN,
    /* Tests the position: `operand` is `^`, `$`, or what follows the backslash of \b \B \< \> \` \'. */
    ASSERT,
    /* Notes the position in the slot `operand`. Group n starts at slot 2n and ends at the next. */
    SAVE,
    JUMP,
    /* Goes on at the next instruction and at the distance `operand`; first at the earlier one. */
    FORK,
    ACCEPT,
};

struct instruction {
    enum operation operation;
    int operand;
    /* Counts the forks of the program. */
    int fork_number;
};

struct set {
    unsigned char bits[256 / 8];
};

struct __regex_program {
    struct instruction *code;
    struct set *sets;
    int length, set_count, fork_count, flags, has_back_references;
};

static inline int is_in(const struct set *set, unsigned char byte) { return set->bits[byte / 8] >> byte % 8 & 1; }
static inline int is_of_word(int byte) { return isalnum(byte) || byte == '_'; }

#endif
