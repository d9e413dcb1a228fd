/* The length modifiers of `printf` and `scanf`, such as the `l` of `%ld`. */
#ifndef SIZES_H
#define SIZES_H

/* With a floating-point conversion, LONG_LONG means long double. */
enum size { PLAIN, CHAR, SHORT, LONG, LONG_LONG };

static inline const char *parse_size(const char *next, enum size *size) {
    int is_doubled = *next && next[1] == *next;
    switch (*next) {
    case 'h': *size = is_doubled ? CHAR : SHORT; return next + 1 + is_doubled;
    case 'l': *size = is_doubled ? LONG_LONG : LONG; return next + 1 + is_doubled;
    case 'z': case 'Z': case 't': *size = LONG; return next + 1;
    case 'j': case 'q': case 'L': *size = LONG_LONG; return next + 1;
    default: *size = PLAIN; return next;
    }
}

static inline void store_integer(void *target, unsigned long long value, enum size size) {
    switch (size) {
    case CHAR: *(char *)target = value; break;
    case SHORT: *(short *)target = value; break;
    case PLAIN: *(int *)target = value; break;
    case LONG: *(long *)target = value; break;
    case LONG_LONG: *(long long *)target = value; break;
    }
}

#endif
