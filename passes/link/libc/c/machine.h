/* The few functions that each target writes for itself. */
#ifndef MACHINE_H
#define MACHINE_H

/* Every argument must be a long or a pointer. An error comes back as its negated number. */
long __system_call(long number, ...);

/* Starts a thread that calls `function`, which must not return. The kernel keeps `*id` up to date. */
long __clone(long flags, unsigned long stack, int *id, void *thread_pointer, void (*function)(void *), void *argument);

void *__thread_pointer(void);

/* An atomic exchange, even where the target is said to have none. */
int __swap(int *word, int value);

#ifdef __x86_64__
enum { THREAD_CONTROL_BYTES = 48 };

/* Makes the thread's control block after the `size` bytes of its variables, which may be NULL. */
void __start_thread(char *variables, unsigned long size);

/* Makes another thread's control block there, and gives that address back. */
void *__copy_control_block(void *block);

/* A signal handler returns to this. */
void __restore_rt(void);
#else
enum { THREAD_CONTROL_BYTES = 0 };

void __set_thread_pointer(void *variables);
#endif

/* RISC-V's numbers, which are also SoftFloat's. */
enum { TO_NEAREST, TOWARD_ZERO, DOWNWARD, UPWARD };
enum { INEXACT = 1, TOO_SMALL = 2, TOO_LARGE = 4, DIVIDED_BY_ZERO = 8, INVALID = 16 };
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
