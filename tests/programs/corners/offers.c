// Offers that a compiler may decline.

int snprintf(char *, __SIZE_TYPE__, const char *, ...);
int never_defined(int, ...);

// An `extern inline` body that forwards its variadic arguments gives way to the real function.
extern inline __attribute__((gnu_inline)) int snprintf(char *to, __SIZE_TYPE__ room, const char *format, ...) {
    return never_defined(__builtin_va_arg_pack_len(), to, room, format, __builtin_va_arg_pack());
}

// Unless it must be inlined: then there need be no real function.
extern inline __attribute__((gnu_inline, always_inline)) int count(char *to, const char *format, ...) {
    return __builtin_va_arg_pack_len() * 10 + snprintf(to, 8, format, __builtin_va_arg_pack());
}

// This calls the real function under another name, and is no endless recursion.
int real_abs(int) __asm__("abs");
extern inline __attribute__((gnu_inline)) int abs(int n) { return n == 0 ? 0 : real_abs(n); }

// This only allows instructions, and so can be ignored.
#ifdef __x86_64__
__attribute__((target("lzcnt,bmi2")))
#endif
int main(void) {
    char text[8];
    volatile int below = -2;
    return snprintf(text, sizeof text, "%d", 123) != 3 || count(text, "%d%.1f", 1, 2.5f) != 24
        || count(text, "x") != 1 || abs(below) != 2;
}
