/* Two state machines over text: one counts the tokens of C, and one decodes UTF-8. */
#include <stdio.h>
#include <string.h>
#include "random.h"

enum { SIZE = 60000 };

static struct { int names, numbers, strings, comments, signs, lines; } counts;

static int is_digit(int c) { return c >= '0' && c <= '9'; }
static int is_letter(int c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

static void scan(const unsigned char *text) {
    enum { START, NAME, NUMBER, STRING, ESCAPE, SLASH, COMMENT, STAR } state = START;
    while (*text) {
        int c = *text++;
        switch (state) {
        case START:
            if (is_letter(c)) state = NAME;
            else if (is_digit(c)) state = NUMBER;
            else if (c == '"') state = STRING;
            else if (c == '/') state = SLASH;
            else if (c == '\n') counts.lines++;
            else if (c != ' ' && c != '\t' && c != '\r') counts.signs++;
            break;
        case NAME:
            if (!is_letter(c) && !is_digit(c)) counts.names++, text--, state = START;
            break;
        case NUMBER:
            if (!is_digit(c) && c != '.') counts.numbers++, text--, state = START;
            break;
        case STRING:
            if (c == '\\') state = ESCAPE;
            else if (c == '"') counts.strings++, state = START;
            break;
        case ESCAPE: state = STRING; break;
        case SLASH:
            if (c == '*') state = COMMENT;
            else counts.signs++, text--, state = START;
            break;
        case COMMENT:
            if (c == '*') state = STAR;
            break;
        case STAR:
            if (c == '/') counts.comments++, state = START;
            else if (c != '*') state = COMMENT;
            break;
        }
    }
}

static uint32_t decode(const unsigned char *text) {
    uint32_t sum = 0, point = 0;
    for (int missing = 0; *text; text++) {
        switch (missing) {
        case 0:
            if (*text < 0x80) sum = mix(sum, *text);
            else if (*text < 0xe0) point = *text & 0x1f, missing = 1;
            else if (*text < 0xf0) point = *text & 0x0f, missing = 2;
            else point = *text & 0x07, missing = 3;
            break;
        case 1: sum = mix(sum, point << 6 | (*text & 0x3f)), missing = 0; break;
        case 2: point = point << 6 | (*text & 0x3f), missing = 1; break;
        case 3: point = point << 6 | (*text & 0x3f), missing = 2; break;
        }
    }
    return sum;
}

int main(void) {
    static const char *const pieces[] = {
        "total_2 ", "while (i < n) ", "3.25 / 7;\n", "x[10] = y;\n", "\"say \\\"hi\\\"\", ", "\t{ return; }\n",
        "/* caf\xc3\xa9 * \xe2\x82\xac **/", "\"\xf0\x9f\x8e\xb2\" ",
    };
    static char text[SIZE];
    for (char *end = text; end < text + SIZE - 32; end += strlen(end)) strcpy(end, pieces[random_below(8)]);
    for (int round = 0; round < 3; round++) scan((unsigned char *)text);
    printf("%d names, %d numbers, %d strings, %d comments, %d signs, %d lines\n", counts.names, counts.numbers,
           counts.strings, counts.comments, counts.signs, counts.lines);
    printf("code points %08x\n", (unsigned)decode((unsigned char *)text));
}
