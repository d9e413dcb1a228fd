// Runs each vector instruction of a list on random registers, types and lengths, and prints a hash
// of all that it could have changed. `words.h` has the list; each uses a0 to a2, fa0 and fa1.
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RETURNING(word) word, 0x00008067,
__attribute__((section(".text.words#"))) static const uint32_t code[] = {
#include "words.h"
};

enum { MOST_BYTES = 64, MEMORY_WORDS = 512 };
static uint64_t registers[32 * MOST_BYTES / 8], memory[MEMORY_WORDS], seed = 1;
static sigjmp_buf illegal;

static uint64_t next(void) {
    seed ^= seed << 13, seed ^= seed >> 7, seed ^= seed << 17;
    return seed;
}

// A number of that many bits, which is often at an edge as an integer or as a float.
static uint64_t element(int bits) {
    uint64_t choice = next(), any = next(), sign = (choice >> 8 & 1) << (bits - 1);
    int fraction = bits == 64 ? 52 : bits == 32 ? 23 : 3;
    uint64_t top = 1ull << (bits - 1), infinity = top - (1ull << fraction);
    uint64_t one = infinity >> 1 & infinity, low = any & ((1ull << fraction) - 1);
    switch (choice % 11) {
    case 0: return any % 9 - 4;
    case 1: return top + any % 3 - 1;
    case 2: return sign | (infinity + any % 3 - 1);
    case 3: return sign | low >> (choice >> 16) % 6;
    case 4: return any % 80;
    case 5: case 6: case 7: return sign | (one + ((choice >> 16) % 40 - 4 << fraction)) | low;
    case 8: return sign | (infinity - ((choice >> 16) % 3 << fraction)) | low;
    default: return any;
    }
}

static void on_illegal(int number) { siglongjmp(illegal, 1); }

static void try(const uint32_t *instruction, uint64_t size) {
    uint32_t word = *instruction;
    int is_access = (word & 0x7f) != 0x57, is_indexed = is_access && word >> 26 & 1;
    uint64_t width = next() % 4, grouping = next() % 12, policy = next() % 4;
    uint64_t type = policy << 6 | width << 3 | (grouping < 8 ? grouping : grouping % 2);
    // A fraction of a register that cannot hold 64 bits is reserved, so it is made plainly illegal.
    if ((type & 7) > 4 && width + 5 > (type & 7)) type |= 0x100;
    uint64_t wanted = next() % 4 ? next() % (2 * size) : -1;
    int bits = 8 << (is_indexed ? word >> 12 & 3 : width < 3 && next() % 3 == 0 ? width + 1 : width);
    for (char *at = (char *)registers; at < (char *)registers + 32 * size; at += bits / 8) {
        uint64_t value = is_indexed ? next() % 250 : element(bits);
        memcpy(at, &value, bits / 8);
    }
    if (is_access)
        for (int i = 0; i < MEMORY_WORDS; i++) memory[i] = next();
    register uint64_t result asm("a0"), first asm("a1"), second asm("a2");
    uint64_t scalar = is_access ? (uint64_t)(memory + MEMORY_WORDS / 3) + next() % 8 : element(8 << width);
    uint64_t stride = is_access ? (int)(next() % 8) - 2 : next() % 300;
    uint64_t number = width == 2 && next() % 8 ? element(32) | -1ull << 32 : element(64);
    uint64_t status = next() % 5 << 5 | next() % 2, fixed = next() % 4 << 1;
    if (is_access) wanted %= 4 * size;
    printf("%08x %02lx ", word, type & 0xff);
    if (sigsetjmp(illegal, 0)) {
        puts("illegal");
        return;
    }
    result = 0, first = scalar, second = stride;
    asm volatile(".macro all op; mv t0, %[registers];"
                 ".irp r, 0, 8, 16, 24; \\op v\\r, (t0); add t0, t0, %[group]; .endr; .endm;"
                 "all vl8r.v; vsetvl zero, %[length], %[type]; csrw vcsr, %[fixed]; fscsr %[status];"
                 "fmv.d.x fa0, zero; fmv.d.x fa1, %[number]; jalr %[code]; fmv.x.d %[number], fa0;"
                 "frcsr %[status]; csrr %[fixed], vcsr; csrr %[length], vl; csrr %[type], vtype;"
                 "all vs8r.v; .purgem all"
                 : "+r"(result), [number] "+&r"(number), [status] "+&r"(status), [fixed] "+&r"(fixed),
                   [length] "+&r"(wanted), [type] "+&r"(type)
                 : "r"(first), "r"(second), [registers] "r"(registers), [group] "r"(8 * size),
                   [code] "r"(instruction)
                 : "t0", "ra", "fa0", "fa1", "memory");
    uint64_t answer = result, hash = 0;
    for (int i = 0; i < 4 * size; i++) hash = (hash ^ hash >> 29) * 0x100000001b3 + registers[i];
    for (int i = 0; is_access && i < MEMORY_WORDS; i++) hash = (hash ^ hash >> 29) * 31 + memory[i];
    printf("%lx %lx %lx %lx %lx %lx %lx\n", answer, number, status, fixed, wanted, type, hash);
}

int main(int count, char **arguments) {
    uint64_t size;
    asm("csrr %0, vlenb" : "=r"(size));
    sigaction(SIGILL, &(struct sigaction){.sa_handler = on_illegal, .sa_flags = SA_NODEFER}, 0);
    for (int i = 0; i < sizeof code / sizeof *code; i += 2)
        for (int tries = atoi(arguments[1]); tries > 0; tries--) try(code + i, size);
}
