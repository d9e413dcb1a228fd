/* Command-line options (POSIX), with GNU's long options, its reordering of the arguments, and its
   messages. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *optarg;
int optind = 1, opterr = 1, optopt = '?';

/* The rest of a word such as `-abc`, which is at `optind`. */
static char *cluster;

/* The operands that have been passed over, and are to end up behind the options. */
static int first_operand = 1, after_operands = 1;

struct command {
    int count;
    char **words;
    /* The short options, after any `+` or `-`. A colon in front asks for no messages. */
    const char *letters;
    const struct option *longs;
    int *long_index;
};

#define COMPLAIN(command, format, ...) \
    (opterr && *(command)->letters != ':' ? fprintf(stderr, "%s: " format, (command)->words[0], __VA_ARGS__) : 0)

static int is_option(const char *word) { return word[0] == '-' && word[1]; }

/* Moves the options that have been read in front of the operands that were passed over. */
static void gather_operands(char **words) {
    if (first_operand >= after_operands || after_operands > optind)
        first_operand = after_operands = optind;
    for (; after_operands < optind; first_operand++, after_operands++) {
        char *option = words[after_operands];
        memmove(words + first_operand + 1, words + first_operand, (after_operands - first_operand) * sizeof *words);
        words[first_operand] = option;
    }
}

static int missing_argument(const struct command *command) { return *command->letters == ':' ? ':' : '?'; }

static int short_option(const struct command *command) {
    char letter = *cluster++;
    const char *known = letter == ':' ? NULL : strchr(command->letters, letter);
    int takes_argument = known && known[1] == ':';
    if (takes_argument && *cluster)
        optarg = cluster, cluster = "";
    optind += !*cluster;
    if (!known) {
        COMPLAIN(command, "invalid option -- '%c'\n", letter);
        return optopt = letter, '?';
    }
    if (takes_argument && !optarg && known[2] != ':') {
        if (optind >= command->count) {
            COMPLAIN(command, "option requires an argument -- '%c'\n", letter);
            return optopt = letter, missing_argument(command);
        }
        optarg = command->words[optind++];
    }
    return letter;
}

/* The option that has this name, or else the first that starts with it. */
static const struct option *find_long(const struct option *option, const char *name, size_t length, int *is_ambiguous) {
    const struct option *found = NULL;
    for (; option->name; option++) {
        if (strncmp(option->name, name, length) != 0)
            continue;
        if (!option->name[length])
            return *is_ambiguous = 0, option;
        if (found)
            *is_ambiguous |= option->has_arg != found->has_arg || option->flag != found->flag || option->val != found->val;
        else
            found = option;
    }
    return found;
}

static int long_option(const struct command *command, const char *dashes, char *name) {
    size_t length = strcspn(name, "=");
    int is_ambiguous = 0;
    const struct option *option = find_long(command->longs, name, length, &is_ambiguous);
    optind++;
    if (!option) {
        COMPLAIN(command, "unrecognized option '%s%s'\n", dashes, name);
        return optopt = 0, '?';
    }
    if (is_ambiguous) {
        if (COMPLAIN(command, "option '%s%s' is ambiguous; possibilities:", dashes, name)) {
            for (; option->name; option++)
                if (strncmp(option->name, name, length) == 0)
                    fprintf(stderr, " '%s%s'", dashes, option->name);
            fputc('\n', stderr);
        }
        return optopt = 0, '?';
    }
    if (name[length] && option->has_arg == no_argument) {
        COMPLAIN(command, "option '%s%s' doesn't allow an argument\n", dashes, option->name);
        return optopt = option->val, '?';
    }
    if (name[length]) {
        optarg = name + length + 1;
    } else if (option->has_arg == required_argument && optind < command->count) {
        optarg = command->words[optind++];
    } else if (option->has_arg == required_argument) {
        COMPLAIN(command, "option '%s%s' requires an argument\n", dashes, option->name);
        return optopt = option->val, missing_argument(command);
    }
    if (command->long_index)
        *command->long_index = option - command->longs;
    return option->flag ? (*option->flag = option->val, 0) : option->val;
}

static int next_option(struct command command, int one_dash_may_be_long) {
    char **words = command.words, order = getenv("POSIXLY_CORRECT") ? '+' : 0;
    if (*command.letters == '+' || *command.letters == '-')
        order = *command.letters++;
    optarg = NULL;
    if (optind == 0)
        optind = first_operand = after_operands = 1, cluster = NULL;
    if (cluster && *cluster)
        return short_option(&command);
    if (optind > command.count)
        return -1;

    gather_operands(words);
    while (!order && optind < command.count && !is_option(words[optind]))
        after_operands = ++optind;
    if (optind < command.count && strcmp(words[optind], "--") == 0) {
        optind++;
        gather_operands(words);
        optind = after_operands = command.count;
    }
    if (optind == command.count)
        return optind = after_operands = first_operand, -1;
    char *word = words[optind];
    if (!is_option(word))
        return order == '-' ? (optarg = words[optind++], 1) : -1;
    if (command.longs && word[1] == '-')
        return long_option(&command, "--", word + 2);
    if (command.longs && one_dash_may_be_long) {
        int is_short = strchr(command.letters, word[1]) != NULL;
        if (!is_short || (word[2] && find_long(command.longs, word + 1, strcspn(word + 1, "="), &(int){0})))
            return long_option(&command, "-", word + 1);
    }
    cluster = word + 1;
    return short_option(&command);
}

int getopt(int count, char *const *words, const char *letters) {
    return next_option((struct command){count, (char **)words, letters}, 0);
}

int getopt_long(int count, char *const *words, const char *letters, const struct option *longs, int *index) {
    return next_option((struct command){count, (char **)words, letters, longs, index}, 0);
}

int getopt_long_only(int count, char *const *words, const char *letters, const struct option *longs, int *index) {
    return next_option((struct command){count, (char **)words, letters, longs, index}, 1);
}
