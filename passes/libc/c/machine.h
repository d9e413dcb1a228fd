/* The few functions that each target writes in assembly. */
#ifndef MACHINE_H
#define MACHINE_H

/* Every argument must be a long or a pointer. An error comes back as its negated number. */
long __system_call(long number, ...);

void __set_thread_pointer(void *block);

/* RISC-V's numbers, which are also SoftFloat's. */
enum { TO_NEAREST, TOWARD_ZERO, DOWNWARD, UPWARD };
int __rounding_mode(void);
void __raise_float_flags(int flags);

/* Whether to round a magnitude up, given the first bit or digit that is dropped (is it at least
   half a unit?), whether the dropped part is anything but exactly none or half, and whether the last
   one kept is odd. */
static inline int rounds_up(int is_negative, int is_half, int has_more, int is_odd) {
    switch (__rounding_mode()) {
    case TOWARD_ZERO: return 0;
    case DOWNWARD: return is_negative && (is_half || has_more);
    case UPWARD: return !is_negative && (is_half || has_more);
    default: return is_half && (has_more || is_odd);
    }
}

#endif
