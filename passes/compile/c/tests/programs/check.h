// A failed check is a trap, which is reported with its line.
#define CHECK(...) ((__VA_ARGS__) ? (void)0 : __builtin_trap())
#define IS(type, ...) CHECK(_Generic((__VA_ARGS__), type: 1, default: 0))
