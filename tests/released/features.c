// A little of everything that the IR can say.
int printf(const char *, ...);
int setjmp(void *) __attribute__((returns_twice));
_Noreturn void longjmp(void *, int);

struct pair { int count; float share; };
struct wide { long parts[3]; unsigned small : 3; };

static const char *const names[] = {"none", "one", "many"};
static _Thread_local int calls = 1;
static long jump_buffer[64];
__attribute__((weak)) int scale = 3;
extern int same_scale __attribute__((alias("scale")));

__attribute__((constructor)) static void prepare(void) { calls++; }

__attribute__((noinline)) static struct wide widen(struct pair pair) {
    struct wide wide = {{pair.count, pair.share * 4}, 5};
    return wide;
}

static int total(int count, ...) {
    __builtin_va_list arguments;
    __builtin_va_start(arguments, count);
    int sum = 0;
    while (count--) sum += __builtin_va_arg(arguments, int);
    __builtin_va_end(arguments);
    return sum;
}

__attribute__((noinline)) int walk(const short *items, int count) {
    static void *const steps[] = {&&even, &&odd};
    int squares[count], sum = 0;
    for (int i = 0; i < count; i++) squares[i] = items[i] * items[i];
    for (int *next = squares; next < squares + count; next++) {
        goto *steps[*next & 1];
    even:
        sum += *next;
    odd:
        switch (*next) {
        case 0: sum += 100; break;
        case 1 ... 9: sum += same_scale; break;
        default: sum--;
        }
    }
    return sum;
}

int main(int argc, char **argv) {
    short items[] = {0, -1, 2, 3, 4};
    volatile int tries = 0;
    if (setjmp(jump_buffer) < 2) longjmp(jump_buffer, ++tries);
    __atomic_fetch_add(&scale, argc, __ATOMIC_SEQ_CST);
    __asm__ volatile("" : "+r"(argc) : : "memory");
    struct wide wide = widen((struct pair){argc, 2.5f});
    long double third = argc / 3.0L;
    char *last = (char *)((unsigned long)names[2] + 3);
    printf("%s %c %d %d %d %ld %d %d %d\n", names[argc], *last, calls, tries, total(3, 1, 2, 3), wide.parts[1],
           wide.small, (int)(third * 100), walk(items, 5));
}
