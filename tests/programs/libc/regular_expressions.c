/* Random regular expressions with GNU's escapes, and ones that must be refused. */
#define _GNU_SOURCE
#include "random.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define PICK(...) ((const char *[]){__VA_ARGS__})[below(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))]

static char pattern[4096];
static int is_extended;

static void operator(const char *text) {
    for (; *text; text++)
        sprintf(pattern + strlen(pattern), !is_extended && strchr("(){}|+?", *text) ? "\\%c" : "%c", *text);
}

/* glibc goes wrong on assertions that are repeated, so there are none in a group. */
static void branch(int depth) {
    for (int count = 1 + below(3); count--;) {
        if (depth == 0 && below(6) == 0)
            strcat(pattern, PICK("\\b", "\\<", "\\>", "^", "$", "\\`", "\\'"));
        if (depth < 2 && below(4) == 0) {
            operator("("), branch(depth + 1);
            while (below(2))
                operator("|"), branch(depth + 1);
            operator(")");
        } else {
            strcat(pattern, PICK("a", "b", "A", ".", " ", "\\w", "\\W", "\\s", "\\S", "[ab]", "[^a]", "[]a-c]", "[[:digit:]_-]", "\\."));
        }
        operator(PICK("", "", "", "*", "+", "?", "{2}", "{1,2}", "{,2}", "{2,}"));
    }
}

static void show(const char *source, int flags, const char *text, int text_flags, size_t shown) {
    regex_t regex;
    regmatch_t groups[8];
    char message[64];
    int error = regcomp(&regex, source, flags);
    if (!error) {
        error = regexec(&regex, text, 8, groups, text_flags);
        for (size_t index = 0; !error && index < shown && index <= regex.re_nsub; index++)
            printf("%d-%d ", groups[index].rm_so, groups[index].rm_eo);
        regfree(&regex);
    }
    regerror(error, &regex, message, sizeof message);
    printf("%s: /%s/ %d %d `%s`\n", message, source, flags, text_flags, text);
}

int main(int count, char **arguments) {
    for (int turn = count > 1 ? atoi(arguments[1]) : 400; turn--;) {
        char text[12] = "";
        for (int length = below(sizeof text); length--;)
            text[length] = "aaabbB  1_."[below(11)];
        pattern[0] = 0, is_extended = below(2);
        for (branch(0); below(5) == 0; branch(0))
            operator("|");
        int flags = is_extended * REG_EXTENDED | (below(4) ? 0 : REG_ICASE);
        show(pattern, flags, text, below(4) ? 0 : 1 + below(3), 1);
    }
    static const char *const fixed[][2] = {
        {"([a-z]+)@(\\w+)\\.(com|org)", "to: me@host.org"}, {"(a|ab)(c|bcd)(d*)", "abcd"}, {"(a*)*b", "b"}, {"(a)|(b)", "b"},
        {"(a+)(a*)", "aaa"}, {"((a)|b)+", "ab"}, {"(\\w+) \\1", "it is is so"}, {"\\(a*\\)b\\1", "aabaaa"}, {"a|", "b"}, {"()", ""},
        {"\\Ba\\B", "a bab"}, {"^b$", "a\nb\nc"}, {"a.b|a[^x]b", "a\nb"}, {"*a", "*a"}, {"a)", "a)"}, {"(a", "(a"}, {"\\(a", "(a"},
        {"a\\)", "a)"}, {"a{1", ""}, {"a{2,1}", ""}, {"a{}", ""}, {"[a", ""}, {"[b-a]", ""}, {"[[:no:]]", ""}, {"[[.ab.]]", ""},
        {"a\\", ""}, {"\\1", ""}, {"a{99999}", ""}, {"^*", "*"}, {"a^b$c", "a^b$c"}, {"[[=a=][.-.]]+", "a-"}, {"\\d", "1d"},
        {"(a*)*(a|aa)*c", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"},
    };
    for (size_t index = 0; index < sizeof fixed / sizeof *fixed; index++)
        for (int flags = 0; flags < 4; flags++)
            show(fixed[index][0], flags % 2 * REG_EXTENDED | flags / 2 * REG_NEWLINE, fixed[index][1], 0, 8);
}
