// Offers that a compiler may decline.

// An `extern inline` body that forwards its variadic arguments gives way to the real function.
int snprintf(char *, __SIZE_TYPE__, const char *, ...);
int never_defined(int, ...);

extern inline __attribute__((gnu_inline, always_inline)) int snprintf(char *to, __SIZE_TYPE__ room, const char *format, ...) {
    return never_defined(__builtin_va_arg_pack_len(), to, room, format, __builtin_va_arg_pack());
}

// This only allows instructions, and so can be ignored.
#ifdef __x86_64__
__attribute__((target("lzcnt,bmi2")))
#endif
int main(void) {
    char text[8];
    return snprintf(text, sizeof text, "%d", 123) != 3;
}
