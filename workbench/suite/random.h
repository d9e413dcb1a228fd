/* Test data that is the same on every machine. */
#include <stdint.h>

static uint32_t random_state = 2463534242u;

/* Marsaglia's xorshift generator. */
static inline uint32_t random_word(void) {
    random_state ^= random_state << 13;
    random_state ^= random_state >> 17;
    random_state ^= random_state << 5;
    return random_state;
}

static inline int random_below(int bound) { return (int)(random_word() % (uint32_t)bound); }

/* Fills `text` with words, some much more common than others, and ends it with a zero. */
static inline void random_text(char *text, int size) {
    static const char *const syllables[] = {"the", "re",  "in", "an", "er",  "on", "at", "st",
                                            "ing", "com", "pi", "ler", "ou", "qu", "zy", "x"};
    int length = 0;
    while (length < size - 16) {
        for (int count = 1 + random_below(3); count > 0; count--)
            for (const char *from = syllables[random_below(1 + random_below(16))]; *from; from++)
                text[length++] = *from;
        text[length++] = random_below(10) == 0 ? '\n' : ' ';
    }
    while (length < size - 1) text[length++] = '.';
    text[length] = 0;
}

/* Folds `value` into a running checksum. */
static inline uint32_t mix(uint32_t sum, uint32_t value) { return (sum ^ value) * 16777619u; }
